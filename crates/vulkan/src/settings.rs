//! The variable `POLYOP_VULKAN`, with which tests make a device act as a weaker one.

use polyop_core::{Error, ErrorKind, Result};

#[derive(Debug, Default)]
pub(crate) struct Settings {
    /// Whether every float instruction counts as wrong.
    pub replaces_all: bool,
    /// Whether the device has only the limits that Vulkan promises.
    pub has_least: bool,
    /// The features that it lacks.
    pub hidden: Vec<&'static str>,
}

impl Settings {
    /// Reads the variable, given the names of the features that may be hidden.
    pub fn read(features: &[&'static str]) -> Result<Self> {
        let (mut settings, text) = (Self::default(), std::env::var_os("POLYOP_VULKAN").unwrap_or_default());
        for word in text.to_string_lossy().split([',', ' ']).filter(|word| !word.is_empty()) {
            let is = |name: &str| word.eq_ignore_ascii_case(name);
            match features.iter().find(|feature| is(&format!("no-{feature}"))) {
                Some(feature) => settings.hidden.push(feature),
                None if is("replace") => settings.replaces_all = true,
                None if is("least") => settings.has_least = true,
                None => {
                    let known = format!("replace, least, no-{}", features.join(", no-"));
                    return Err(Error::new(
                        ErrorKind::Argument,
                        format!("POLYOP_VULKAN has {word:?}, but takes only: {known}"),
                    ));
                }
            }
        }
        Ok(settings)
    }
}

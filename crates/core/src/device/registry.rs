//! The backends of this program, and the devices that have been opened by name.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock, PoisonError};

use super::{Backend, Device, Handle};
use crate::error::{Result, ensure, error};

pub(crate) struct Entry {
    pub backend: &'static Backend,
    opened: Mutex<BTreeMap<usize, Device>>,
}

/// From the highest priority down. A backend's position is its slot in every stub.
pub(crate) fn entries() -> &'static [Entry] {
    static ENTRIES: OnceLock<Vec<Entry>> = OnceLock::new();
    ENTRIES.get_or_init(|| {
        let mut backends: Vec<_> = inventory::iter::<Backend>().collect();
        backends.sort_by_key(|backend| (std::cmp::Reverse(backend.priority), backend.name));
        backends.into_iter().map(|backend| Entry { backend, opened: Mutex::default() }).collect()
    })
}

pub(crate) fn slot(name: &str) -> Result<usize> {
    let names = || entries().iter().map(|entry| entry.backend.name);
    let mut matches = names().enumerate().filter(|(_, known)| known.eq_ignore_ascii_case(name));
    let (slot, _) = matches.next().ok_or_else(|| {
        let known = names().collect::<Vec<_>>().join(", ");
        error!(DeviceUnavailable, "there is no backend {name:?}; this program has: {known}")
    })?;
    ensure!(matches.next().is_none(), DeviceUnavailable, "two backends are registered as {name:?}");
    Ok(slot)
}

pub(super) fn open(slot: usize, ordinal: usize) -> Result<Device> {
    let Entry { backend, opened } = &entries()[slot];
    let mut opened = opened.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(device) = opened.get(&ordinal) {
        return Ok(device.clone());
    }
    let (name, count) = (backend.name, (backend.count)()?);
    ensure!(ordinal < count, DeviceUnavailable, "there is no {name}:{ordinal}: this machine has {count} of that kind");
    let device = Device(Handle::new(slot, ordinal, (backend.open)(ordinal)?, false));
    opened.insert(ordinal, device.clone());
    Ok(device)
}

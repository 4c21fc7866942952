//! Counting the values of a request before any is stored, since a value takes far more memory than its text.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// The most values in a request. Every number, string, array and object is one.
const MAX_VALUES: usize = 1 << 24;
/// The most bytes in a string other than a tensor's `data`. Errors quote such strings.
const MAX_WORD: usize = 4096;

/// The number of values in `json`. It is an error if that, or a string, is past its limit.
pub fn values(json: &[u8]) -> serde_json::Result<usize> {
    let mut count = 0;
    Counter { count: &mut count, longest: MAX_WORD }.deserialize(&mut serde_json::Deserializer::from_slice(json))?;
    Ok(count)
}

/// Visits one value, and those inside it.
struct Counter<'a> {
    count: &'a mut usize,
    /// The limit on its length, if it is a string.
    longest: usize,
}

impl Counter<'_> {
    fn inner(&mut self, longest: usize) -> Counter<'_> {
        Counter { count: self.count, longest }
    }
}

impl<'de> DeserializeSeed<'de> for Counter<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        *self.count += 1;
        if *self.count > MAX_VALUES {
            return Err(Error::custom(format_args!("it has more values than the limit of {MAX_VALUES}")));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Counter<'_> {
    /// Whether the value is the string `data`.
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_bool<E>(self, _: bool) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_i64<E>(self, _: i64) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_u64<E>(self, _: u64) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_f64<E>(self, _: f64) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<bool, E> {
        if text.len() > self.longest {
            return Err(E::custom(format_args!("a string is longer than the limit of {MAX_WORD} bytes")));
        }
        Ok(text == "data")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<bool, A::Error> {
        while items.next_element_seed(self.inner(MAX_WORD))?.is_some() {}
        Ok(false)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<bool, A::Error> {
        while let Some(is_data) = fields.next_key_seed(Counter { count: &mut 0, longest: MAX_WORD })? {
            fields.next_value_seed(self.inner(if is_data { usize::MAX } else { MAX_WORD }))?;
        }
        Ok(false)
    }
}

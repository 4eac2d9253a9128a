//! A JSON value as a tree of bounded size. Its keys are sorted and its numbers stay as they were
//! written, so two values that mean the same to every parser have the same text.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::spelling::{folded_key, folded_text, is_plain};

/// So many are found faster one by one than by their order.
const FEW_KEYS: usize = 32;
const MAX_DEPTH: usize = 32;
const MAX_VALUES: usize = 100_000;
/// Each level is a pass over its text.
const MAX_SCANNED_BYTES: usize = 128 * 1024 * 1024;

#[derive(Clone, Debug)]
pub enum Json<'a> {
    /// A number, `true`, `false` or `null`.
    Scalar(&'a RawValue),
    Text(Cow<'a, str>),
    List(Vec<Self>),
    /// Keys that differ only by case are next to each other.
    Map(Vec<(Cow<'a, str>, Self)>),
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error("they have more than 100,000 values, or are nested too deeply")]
    TooLarge,
    #[error("they hold text that is not Unicode")]
    NotUnicode,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Reader {
    depth: usize,
    values: usize,
    scanned: usize,
    fault: Option<Unreadable>,
}

impl<'a> Json<'a> {
    pub const EMPTY: Self = Self::Map(Vec::new());

    pub fn parse(json: &'a RawValue) -> Result<Self, Unreadable> {
        Reader { depth: 0, values: 0, scanned: 0, fault: None }.read(json)
    }

    pub fn entries(&self) -> &[(Cow<'a, str>, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let entries = self.entries();
        let earlier = match entries.len() {
            ..=FEW_KEYS => 0,
            _ => {
                let wanted = (folded_text(key), key);
                entries.partition_point(|(name, _)| (folded_text(name), &**name) < wanted)
            }
        };
        let mut candidates = entries.iter().skip(earlier).take(FEW_KEYS);
        candidates.find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The first result of `look` at any object's entries, at any depth.
    pub fn find_in_maps<'s, T>(
        &'s self,
        look: &impl Fn(&'s [(Cow<'a, str>, Self)]) -> Option<T>,
    ) -> Option<T> {
        match self {
            Self::Scalar(_) | Self::Text(_) => None,
            Self::List(items) => items.iter().find_map(|item| item.find_in_maps(look)),
            Self::Map(entries) => look(entries)
                .or_else(|| entries.iter().find_map(|(_, value)| value.find_in_maps(look))),
        }
    }

    /// A key that its object has twice, in any letter case.
    pub fn repeated_key(&self) -> Option<&str> {
        self.find_in_maps(&|entries| {
            let mut pairs = entries.iter().zip(entries.iter().skip(1));
            let same = pairs.find(|((one, _), (next, _))| folded_text(one) == folded_text(next));
            same.map(|((key, _), _)| &**key)
        })
    }

    /// As in JSON Schema.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Text(_) => "string",
            Self::List(_) => "array",
            Self::Map(_) => "object",
            Self::Scalar(written) => match written.get() {
                "null" => "null",
                "true" | "false" => "boolean",
                _ => "number",
            },
        }
    }

    /// About how many bytes a copy of it takes.
    pub fn weight(&self) -> usize {
        let inside = match self {
            Self::Scalar(_) => 0,
            Self::Text(text) => text.len(),
            Self::List(items) => items.iter().map(Self::weight).sum(),
            Self::Map(entries) => {
                entries.iter().map(|(key, value)| key.len() + value.weight()).sum()
            }
        };
        inside + 64
    }

    /// Ends each longer text with an ellipsis.
    pub fn shorten_texts(&mut self, max_chars: usize) {
        match self {
            Self::Text(text) if text.chars().nth(max_chars).is_some() => {
                *text = text.chars().take(max_chars).chain(['…']).collect();
            }
            Self::Scalar(_) | Self::Text(_) => {}
            Self::List(items) => items.iter_mut().for_each(|item| item.shorten_texts(max_chars)),
            Self::Map(entries) => {
                entries.iter_mut().for_each(|(_, value)| value.shorten_texts(max_chars))
            }
        }
    }

    pub fn to_compact(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// For a person to read. Text that is not JSON stays as it is.
pub fn indented(text: &str) -> String {
    let json = serde_json::from_str(text).ok().and_then(|json| Json::parse(json).ok());
    json.and_then(|json| serde_json::to_string_pretty(&json).ok()).unwrap_or_else(|| text.into())
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Scalar(written) => written.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Map(entries) => {
                serializer.collect_map(entries.iter().map(|(key, value)| (key, value)))
            }
        }
    }
}

impl Reader {
    fn read<'a>(&mut self, json: &'a RawValue) -> Result<Json<'a>, Unreadable> {
        self.values += 1;
        self.scanned += json.get().len();
        if self.depth > MAX_DEPTH || self.values > MAX_VALUES || self.scanned > MAX_SCANNED_BYTES {
            return Err(Unreadable::TooLarge);
        }
        self.depth += 1;
        let read = match json.get().as_bytes().first() {
            Some(b'{' | b'[') => json.deserialize_any(&mut *self),
            Some(b'"') => Text::deserialize(json).map(|Text(text)| Json::Text(text)),
            _ => Ok(Json::Scalar(json)),
        };
        self.depth -= 1;
        read.map_err(|_| self.fault.unwrap_or(Unreadable::NotUnicode))
    }

    fn read_inside<'a, E: de::Error>(&mut self, json: &'a RawValue) -> Result<Json<'a>, E> {
        self.read(json).map_err(|fault| E::custom(self.fault.insert(fault)))
    }
}

impl<'de> Visitor<'de> for &mut Reader {
    type Value = Json<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Json<'de>, A::Error> {
        let mut items = Vec::new();
        while let Some(element) = elements.next_element()? {
            items.push(self.read_inside(element)?);
        }
        Ok(Json::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Json<'de>, A::Error> {
        let mut entries = Vec::new();
        while let Some((Text(key), value)) = members.next_entry()? {
            entries.push((key, self.read_inside(value)?));
        }
        match entries.iter().all(|(key, _)| is_plain(key)) {
            true => entries.sort_by(|(one, _), (other, _)| one.cmp(other)),
            false => entries.sort_by_cached_key(|(key, _)| (folded_key(key), key.clone())),
        }
        Ok(Json::Map(entries))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Starting near a limit spares the tests the reading of so much.
    const START: Reader = Reader { depth: 0, values: 0, scanned: 0, fault: None };

    fn fault(mut reader: Reader, text: &str) -> Option<Unreadable> {
        reader.read(serde_json::from_str(text).unwrap()).err()
    }

    #[test]
    fn the_last_value_that_is_read_is_the_100_000th() {
        let two_left = || Reader { values: 99_998, ..START };
        assert_eq!(fault(two_left(), "[1]"), None);
        assert_eq!(fault(two_left(), "[1,2]"), Some(Unreadable::TooLarge));
    }

    #[test]
    fn text_counts_towards_128_mib_once_for_each_level_that_it_is_in() {
        let six_left = || Reader { scanned: (128 << 20) - 6, ..START };
        assert_eq!(fault(six_left(), "[12]"), None);
        assert_eq!(fault(six_left(), "[123]"), Some(Unreadable::TooLarge));
    }
}

use wildmatch::WildMatchPattern;

/// A tool's name, in which `*` matches any run of characters. The usual shapes are matched directly,
/// since every call is compared with every pattern.
pub enum Pattern {
    Exact(String),
    Prefix(String),
    /// The library wants a second wildcard, which gets a character that no name has.
    Other(WildMatchPattern<'*', '\0'>),
}

/// One bit, chosen by the name's first byte.
pub fn initial_of(name: &str) -> u64 {
    1 << (name.bytes().next().unwrap_or_default() % 64)
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        match text.split_once('*') {
            None => Self::Exact(text.to_owned()),
            Some((start, "")) => Self::Prefix(start.to_owned()),
            Some(_) => Self::Other(WildMatchPattern::new(text)),
        }
    }

    /// A set of bits that has [`initial_of`] each name that it matches.
    pub fn initials(&self) -> u64 {
        match self {
            Self::Exact(start) | Self::Prefix(start) if !start.is_empty() => initial_of(start),
            _ => u64::MAX,
        }
    }

    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Exact(text) => name == text,
            Self::Prefix(start) => name.starts_with(start),
            Self::Other(pattern) => pattern.matches(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fixed_start_rules_out_the_names_with_another_initial() {
        for text in ["push", "pu*"] {
            let initials = Pattern::new(text).initials();
            assert_ne!(initials & initial_of("push"), 0, "{text}");
            assert_eq!(initials & initial_of("reset"), 0, "{text}");
        }
    }
}

use tollpost_events::{
    Digest,
    configuration::{Configuration, Configurations},
};

use crate::given::*;

#[test]
fn a_configuration_is_recorded_only_if_it_differs_from_the_last() {
    let mut configurations = Configurations::default();
    let versions = ["first", "first", "second", "first"].map(|text| {
        let loaded = Configuration { digest: Digest::of(text), upstreams: vec!["wiki".into()] };
        configurations.run(|configurations| configurations.load(&loaded));
        configurations.version
    });
    assert_eq!(versions, [1, 1, 2, 3]);
}

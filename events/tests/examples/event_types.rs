use tollpost_events::{
    Bearing,
    EventType::{self, *},
};

#[test]
fn every_type_is_found_by_its_name() {
    for event_type in EventType::all() {
        assert_eq!(event_type.name().parse(), Ok(event_type));
    }
}

#[test]
fn only_calls_and_their_outcomes_can_be_archived() {
    let archivable = EventType::all().filter(|event_type| event_type.is_archivable());
    assert_eq!(Vec::from_iter(archivable), [ToolCalled, ToolFinished]);
}

#[test]
fn refreshes_and_calls_are_routine_but_a_replay_and_a_compromise_are_not() {
    assert!(RefreshRotated.is_routine() && ToolCalled.is_routine());
    assert!(!ReplayDetected.is_routine() && !GrantCompromised.is_routine());
}

#[test]
fn connecting_goes_from_the_consent_page_to_the_first_use() {
    let steps = [
        ConsentShown,
        ConsentRefused,
        ConsentDenied,
        CodeIssued,
        CodeExchanged,
        CodeBurned,
        GrantFirstUsed,
    ];
    assert_eq!(EventType::bearing_on(Bearing::Connecting), steps);
}

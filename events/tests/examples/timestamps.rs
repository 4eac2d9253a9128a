use std::time::Duration;

use tollpost_events::Timestamp;

use crate::given::*;

#[test]
fn a_timestamp_is_shown_in_utc_to_the_millisecond() {
    let time = NOW + MILLISECOND;
    assert_eq!(time.to_string(), "2027-01-15T08:00:00.001Z");
    assert_eq!(format!("{time:?}"), "2027-01-15T08:00:00.001Z");
}

#[test]
fn a_time_with_an_offset_is_read_as_the_same_moment() {
    let time: Timestamp = serde_json::from_str(r#""2027-01-15T08:00:00+01:00""#).unwrap();
    assert_eq!(time, NOW - HOUR);
}

#[test]
fn the_time_since_a_later_moment_is_zero() {
    assert_eq!((NOW + HOUR).since(NOW), HOUR);
    assert_eq!(NOW.since(NOW + HOUR), Duration::ZERO);
}

#[test]
fn a_duration_that_is_too_long_does_not_wrap_into_the_past() {
    assert_eq!((NOW + Duration::MAX).millis(), i64::MAX);
}

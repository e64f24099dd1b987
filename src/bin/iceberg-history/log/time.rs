//! The times that `--since` and `--until` take.

use std::ops::RangeInclusive;

use chrono::{NaiveDate, Utc};
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use datafusion::common::config_datafusion_err;
use datafusion::error::Result;

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;

/// The microseconds that `text` covers: a whole day for a date, else one instant.
pub fn parse(text: &str) -> Result<RangeInclusive<i64>> {
    let text = text.trim();
    let exact = [text, &format!("{text}:00")]
        .into_iter()
        .find_map(|text| string_to_datetime(&Utc, text).ok());
    let start = exact
        .map(|time| time.timestamp_micros())
        .or_else(|| Utc::now().timestamp_micros().checked_sub(age(text)?));
    let start = start.ok_or_else(|| {
        config_datafusion_err!(
            "{text:?} is not a time; write 2026-03-01, '2026-03-01 14:30', or an age such as '2 days'"
        )
    })?;
    Ok(start..=if text.parse::<NaiveDate>().is_ok() { start + DAY - 1 } else { start })
}

fn age(text: &str) -> Option<i64> {
    let text = text.strip_suffix("ago").unwrap_or(text);
    let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let unit = match unit.trim() {
        "s" | "sec" | "second" | "seconds" => SECOND,
        "m" | "min" | "minute" | "minutes" => 60 * SECOND,
        "h" | "hour" | "hours" => 3600 * SECOND,
        "d" | "day" | "days" => DAY,
        "w" | "week" | "weeks" => 7 * DAY,
        "month" | "months" => 30 * DAY,
        "y" | "year" | "years" => 365 * DAY,
        _ => return None,
    };
    count.parse::<i64>().ok()?.checked_mul(unit)
}

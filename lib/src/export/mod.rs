//! A view to an `io::Write`.

#[cfg(feature = "policy")]
pub(crate) mod groups;
pub(crate) mod table;

/// Users' text for a CSV cell. A spreadsheet would run one that starts like a formula.
pub(crate) fn csv_text(text: &str) -> std::borrow::Cow<'_, str> {
    let text = crate::text::printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}").into()
    } else {
        text
    }
}

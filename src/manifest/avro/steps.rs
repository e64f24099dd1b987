//! The steps that decode one record. Each keeps a value in a column, by index, or skips it.

use super::column::Column;
use super::cursor::Cursor;

/// The most items of one list that is kept, such as a file's bounds.
pub(super) const MAX_LIST_ITEMS: usize = 1_000_000;

#[derive(Debug)]
pub(super) enum Step {
    SkipVarints(usize),
    SkipFixed(usize),
    SkipBytes,
    /// An array or a map, and the steps that skip one item.
    SkipItems(Vec<Step>),
    Union(Vec<Vec<Step>>),
    Number(usize),
    Boolean(usize),
    Bytes(usize),
    Fixed {
        column: usize,
        size: usize,
    },
    /// A number, kept as that many little-endian bytes.
    NumberAsBytes {
        column: usize,
        size: usize,
    },
    NullNumber(usize),
    NullSpan(usize),
    List(usize, Vec<Step>),
    /// A null where there must be a value.
    Fail,
}

/// `None` if the bytes are no such record.
pub(super) fn run(steps: &[Step], cursor: &mut Cursor, columns: &mut [Column]) -> Option<()> {
    for mut step in steps {
        if let Step::Union(branches) = step {
            // Nearly every branch is one step or none, which needs no call.
            match branches.get(cursor.size()?)?.as_slice() {
                [] => continue,
                [only] => step = only,
                several => {
                    run(several, cursor, columns)?;
                    continue;
                }
            }
        }
        match step {
            Step::SkipVarints(count) => cursor.skip_varints(*count)?,
            Step::SkipFixed(size) => _ = cursor.take(*size)?,
            Step::SkipBytes => _ = cursor.bytes()?,
            Step::SkipItems(item) => skip_items(item, cursor)?,
            Step::Union(_) => run(std::slice::from_ref(step), cursor, columns)?,
            Step::Number(column) => columns[*column].numbers.push(cursor.long()?),
            Step::Boolean(column) => columns[*column].numbers.push(cursor.take(1)?[0].into()),
            Step::Bytes(column) => columns[*column].push_bytes(cursor.bytes()?),
            Step::Fixed { column, size } => columns[*column].push_bytes(cursor.take(*size)?),
            Step::NumberAsBytes { column, size } => {
                columns[*column].push_bytes(&cursor.long()?.to_le_bytes()[..*size])
            }
            Step::NullNumber(column) => {
                columns[*column].mark_null();
                columns[*column].numbers.push(0);
            }
            Step::NullSpan(column) => {
                columns[*column].mark_null();
                columns[*column].push_list(0);
            }
            Step::List(column, item) => {
                let items = keep_items(item, cursor, columns)?;
                columns[*column].push_list(items);
            }
            Step::Fail => return None,
        }
    }
    Some(())
}

/// An item that is skipped by any step takes at least a byte, so no count can make this spin.
fn skip_items(item: &[Step], outer: &mut Cursor) -> Option<()> {
    // A copy can stay in registers.
    let mut cursor = Cursor(outer.0);
    while let count @ 1.. = cursor.item_count()? {
        match item {
            [] => {}
            [Step::SkipVarints(each)] => cursor.skip_varints(count.checked_mul(*each)?)?,
            [Step::SkipVarints(1), Step::SkipBytes] => {
                for _ in 0..count {
                    match cursor.0 {
                        // Most bounds are numbers. The processor can guess these two arms, and so need
                        // not wait for one length before it reads the next.
                        [0..0x80, 16, _, _, _, _, _, _, _, _, rest @ ..] => cursor.0 = rest,
                        [0..0x80, 8, _, _, _, _, rest @ ..] => cursor.0 = rest,
                        [0..0x80, length, rest @ ..] if length & 0x81 == 0 => {
                            cursor.0 = rest.get(usize::from(length >> 1)..)?
                        }
                        _ => _ = (cursor.long()?, cursor.bytes()?),
                    }
                }
            }
            _ => {
                outer.0 = cursor.0;
                (0..count).try_for_each(|_| run(item, outer, &mut []))?;
                cursor.0 = outer.0;
            }
        }
    }
    outer.0 = cursor.0;
    Some(())
}

fn keep_items(item: &[Step], cursor: &mut Cursor, columns: &mut [Column]) -> Option<usize> {
    let mut total: usize = 0;
    while let count @ 1.. = cursor.item_count()? {
        total = total.checked_add(count).filter(|total| *total <= MAX_LIST_ITEMS)?;
        for _ in 0..count {
            match item {
                [Step::Number(key), Step::Number(value)] => {
                    columns[*key].numbers.push(cursor.long()?);
                    columns[*value].numbers.push(cursor.long()?);
                }
                [Step::Number(key), Step::Bytes(value)] => {
                    columns[*key].numbers.push(cursor.long()?);
                    columns[*value].push_bytes(cursor.bytes()?);
                }
                _ => run(item, cursor, columns)?,
            }
        }
    }
    Some(total)
}

//! Thrift values without generated code: four calls need only strings and their containers.

use std::collections::HashMap;

use thrift::protocol::{TFieldIdentifier, TInputProtocol, TListIdentifier, TOutputProtocol, TType};
use thrift::{ProtocolErrorKind, new_protocol_error};

const MAX_DEPTH: usize = 32;
/// Bounds the memory of one reply, whose values can be a byte each on the wire.
const MAX_VALUES: usize = 5_000_000;

#[derive(Debug, Clone)]
pub(super) enum Value {
    Text(String),
    List(Vec<Value>),
    /// A list of enum values, in a request.
    Numbers(Vec<i32>),
    Map(Vec<(Value, Value)>),
    Struct(Vec<(i16, Value)>),
    /// A number or a boolean, which no caller reads.
    Other,
}

impl Value {
    pub(super) fn text(text: &str) -> Self {
        Self::Text(text.to_owned())
    }

    pub(super) fn into_text(self) -> Option<String> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(super) fn into_list(self) -> Option<Vec<Self>> {
        if let Self::List(items) = self { Some(items) } else { None }
    }

    pub(super) fn into_fields(self) -> Vec<(i16, Self)> {
        if let Self::Struct(fields) = self { fields } else { Vec::new() }
    }

    pub(super) fn into_field(self, id: i16) -> Self {
        self.into_fields()
            .into_iter()
            .find(|(found, _)| *found == id)
            .map_or(Self::Other, |(_, value)| value)
    }

    pub(super) fn into_text_map(self) -> HashMap<String, String> {
        let Self::Map(pairs) = self else { return HashMap::new() };
        pairs
            .into_iter()
            .filter_map(|(key, value)| key.into_text().zip(value.into_text()))
            .collect()
    }

    /// Writes a struct of strings, lists and such structs: all that a request holds.
    pub(super) fn write(&self, output: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Text(text) => output.write_string(text),
            Self::List(items) => {
                output
                    .write_list_begin(&TListIdentifier::new(TType::String, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(output))
            }
            Self::Numbers(items) => {
                output.write_list_begin(&TListIdentifier::new(TType::I32, items.len() as i32))?;
                items.iter().try_for_each(|item| output.write_i32(*item))
            }
            Self::Struct(fields) => {
                for (id, value) in fields {
                    let field_type = match value {
                        Self::Text(_) => TType::String,
                        Self::List(_) | Self::Numbers(_) => TType::List,
                        _ => TType::Struct,
                    };
                    output.write_field_begin(&TFieldIdentifier::new("", field_type, *id))?;
                    value.write(output)?;
                }
                output.write_field_stop()
            }
            Self::Map(_) | Self::Other => Err(new_protocol_error(
                ProtocolErrorKind::NotImplemented,
                "not part of any request",
            )),
        }
    }

    pub(super) fn read_struct(input: &mut dyn TInputProtocol) -> thrift::Result<Self> {
        Self::read(input, TType::Struct, 0, &mut 0)
    }

    fn read(
        input: &mut dyn TInputProtocol,
        kind: TType,
        depth: usize,
        count: &mut usize,
    ) -> thrift::Result<Self> {
        *count += 1;
        if depth > MAX_DEPTH || *count > MAX_VALUES {
            return Err(new_protocol_error(
                ProtocolErrorKind::SizeLimit,
                "the reply is too large or too deep",
            ));
        }
        let mut read =
            |input: &mut dyn TInputProtocol, kind: TType| Self::read(input, kind, depth + 1, count);
        Ok(match kind {
            TType::String => Self::Text(String::from_utf8_lossy(&input.read_bytes()?).into_owned()),
            TType::List | TType::Set => {
                let list = input.read_list_begin()?;
                Self::List(
                    (0..list.size)
                        .map(|_| read(input, list.element_type))
                        .collect::<thrift::Result<_>>()?,
                )
            }
            TType::Map => {
                let map = input.read_map_begin()?;
                let (keys, values) =
                    (map.key_type.unwrap_or(TType::Stop), map.value_type.unwrap_or(TType::Stop));
                Self::Map(
                    (0..map.size)
                        .map(|_| Ok((read(input, keys)?, read(input, values)?)))
                        .collect::<thrift::Result<_>>()?,
                )
            }
            TType::Struct => {
                let mut fields = Vec::new();
                loop {
                    let field = input.read_field_begin()?;
                    if field.field_type == TType::Stop {
                        break Self::Struct(fields);
                    }
                    fields.push((field.id.unwrap_or(-1), read(input, field.field_type)?));
                }
            }
            other => input.skip(other).map(|()| Self::Other)?,
        })
    }
}

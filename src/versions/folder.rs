//! Finds the current metadata file of a table that is given as a folder.

use std::collections::BTreeMap;

use super::Event;
use super::engine::Context;
use super::names::{Name, SUFFIXES, hinted_stem};
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::decode_text;
use crate::storage::Object;

const MAX_HINT_BYTES: u64 = 4096;
/// Past this many commits beyond a stale hint, one listing is cheaper than more probes.
const MAX_PROBES: u64 = 4;

pub(super) async fn current_file(table: &Object, context: &Context) -> Result<Object> {
    let mut folders = [table.join("metadata"), table.clone()];
    if table.location.name() == "metadata" {
        folders.reverse();
    }
    for folder in &folders {
        if let Some(file) = follow_hint(folder).await? {
            return Ok(file);
        }
        if let Some(file) = choose_by_name(folder, context).await? {
            return Ok(file);
        }
    }
    let inside = table.list().await?.folders;
    let other_formats = [("_delta_log", "Delta"), (".hoodie", "Hudi")];
    if let Some((_, format)) =
        other_formats.iter().find(|(marker, _)| inside.iter().any(|name| name == marker))
    {
        let problem = format!(
            "{} is a {format} table with no Iceberg metadata; sync it to Iceberg first",
            table.location
        );
        return Err(Error::new(ErrorKind::NotIceberg, problem));
    }
    if inside.is_empty() && table.exists().await? {
        return Ok(table.clone());
    }
    let problem = format!(
        "no Iceberg table found at {}: it has no metadata/*.metadata.json; check the location",
        table.location
    );
    Err(Error::new(ErrorKind::NoSuchTable, problem))
}

/// `None` if there is no usable hint.
async fn follow_hint(folder: &Object) -> Result<Option<Object>> {
    let hint = match folder.join("version-hint.text").read_small(MAX_HINT_BYTES).await {
        Err(error) if error.kind() == ErrorKind::Limit => None,
        hint => hint?,
    };
    let Some(stem) = hint.and_then(|bytes| hinted_stem(&decode_text(&bytes))) else {
        return Ok(None);
    };
    let Name::Hadoop(hinted) = Name::of_stem(&stem) else {
        return match with_stem(folder, &stem).await? {
            // DuckDB's tables have hints such as `final`, for `vfinal`.
            None => with_stem(folder, &format!("v{stem}")).await,
            found => Ok(found),
        };
    };
    let version = async |step: u64| {
        with_stem(folder, &format!("v{}", u128::from(hinted) + u128::from(step))).await
    };
    let (Some(mut newest), mut next) = futures::try_join!(with_stem(folder, &stem), version(1))?
    else {
        return Ok(None);
    };
    for step in 2..=MAX_PROBES {
        let Some(file) = next else { return Ok(Some(newest)) };
        (newest, next) = (file, version(step).await?);
    }
    let listed = hadoop_versions(folder.list().await?.files.iter().map(|(name, _)| name));
    let run = (hinted..=u64::MAX).map_while(|version| listed.get(&version));
    Ok(Some(run.last().map_or(newest, |name| folder.join(name))))
}

async fn with_stem(folder: &Object, stem: &str) -> Result<Option<Object>> {
    let files = SUFFIXES.map(|suffix| folder.join(&format!("{stem}{suffix}")));
    let exist = futures::future::try_join_all(files.iter().map(Object::exists)).await?;
    Ok(files.into_iter().zip(exist).find_map(|(file, exists)| exists.then_some(file)))
}

fn hadoop_versions<'a>(names: impl Iterator<Item = &'a String>) -> BTreeMap<u64, String> {
    let numbered = |name: &String| match Name::of_file(name)? {
        Name::Hadoop(version) => Some((version, name.clone())),
        _ => None,
    };
    names.filter_map(numbered).collect()
}

/// `None` if the folder holds no metadata file.
async fn choose_by_name(folder: &Object, context: &Context) -> Result<Option<Object>> {
    let files = folder.list().await?.files;
    if let Some((_, name)) = hadoop_versions(files.iter().map(|(name, _)| name)).pop_last() {
        return Ok(Some(folder.join(&name)));
    }
    let mut ranked: Vec<_> = (files.iter())
        .filter_map(|(name, modified)| match Name::of_file(name)? {
            Name::Catalog(version) => Some((Some(version), modified, name.as_str())),
            _ => Some((None, modified, name.as_str())),
        })
        .collect();
    ranked.sort_by(|a, b| b.cmp(a));
    let Some((_, _, highest)) = ranked.first() else { return Ok(None) };
    if context.options.guess_latest {
        let file = folder.join(highest);
        context.engine.emit(&Event::Guessed { file: file.location.to_string() });
        return Ok(Some(file));
    }
    let newest: Vec<&str> = ranked.iter().take(3).map(|(_, _, name)| *name).collect();
    Err(Error::config(format!(
        "nothing in {} says which metadata file is current, and the newest may be a failed commit. The newest are {}. \
         Open one of them by its path or ask the table's catalog, or SET iceberg.guess_latest = true",
        folder.location,
        newest.join(", "),
    )))
}

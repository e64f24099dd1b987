//! `t.refs` resolves because the wrapped catalog list invents a schema `t`. This says when it may.

/// Which schemas and catalogs to invent, so that a virtual table's name resolves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Inventing {
    /// For DDL, so that the table `t` does not stop `CREATE SCHEMA t`.
    Nothing,
    /// Where the statement is unknown, as under `ctx.sql`. `CREATE SCHEMA` must work in a catalog
    /// that the host has, so an attached catalog of the same name adds only its listed namespaces.
    WhatIsHarmless,
    Anything,
}

tokio::task_local! {
    static INVENTING: Inventing;
}

impl Inventing {
    pub(super) async fn during<T>(self, work: impl Future<Output = T>) -> T {
        INVENTING.scope(self, work).await
    }

    pub(super) fn apply<T>(self, work: impl FnOnce() -> T) -> T {
        INVENTING.sync_scope(self, work)
    }

    pub(super) fn now() -> Self {
        INVENTING.try_with(|mode| *mode).unwrap_or(Self::WhatIsHarmless)
    }
}

//! Carries an expression to a table function as it was written.
//!
//! DataFusion evaluates a table function's arguments while it plans, which would fix `now()` for the
//! life of a view. It leaves a volatile function alone, and does not look inside this one.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

#[derive(Debug, PartialEq, Eq, Hash)]
struct Unevaluated(Expr, Signature);

pub(super) fn wrap(expr: Expr) -> Expr {
    ScalarUDF::new_from_impl(Unevaluated(expr, Signature::nullary(Volatility::Volatile)))
        .call(Vec::new())
}

/// What was wrapped. Any other expression is returned as it is.
pub(super) fn unwrap(expr: &Expr) -> Expr {
    let Expr::ScalarFunction(call) = expr else { return expr.clone() };
    call.func.inner().downcast_ref::<Unevaluated>().map_or(expr, |wrapped| &wrapped.0).clone()
}

impl ScalarUDFImpl for Unevaluated {
    fn name(&self) -> &str {
        "unevaluated"
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("only a table function takes {}", self.0)
    }
}

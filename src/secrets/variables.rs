//! `${NAME}`: a value from the environment or else from `.env`, which is read when it is needed and never stored.

use anyhow::{Context, Result};

use super::env_file::in_env_file;

/// Its value is masked from now on.
pub fn read_variable(name: &str) -> Result<String> {
    read(name).inspect(|value| super::remember(value))
}

/// As [`read_variable`], for one that is sent to a server, and so is kept from every model as well.
pub fn read_for_server(name: &str) -> Result<String> {
    read(name).inspect(|value| super::guard(value))
}

/// As [`read_variable`], for one that says where a server is. A host alone is no secret.
pub fn read_server(name: &str) -> Result<String> {
    let value = read(name)?;
    if !super::is_bare_server(&value) {
        super::remember(&value);
    }
    Ok(value)
}

/// A blank variable counts as unset.
pub fn in_environment(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn read(name: &str) -> Result<String> {
    let value = in_environment(name).or_else(|| in_env_file(name).map(Into::into));
    Ok(value.with_context(|| format!("the environment variable {name} is not set"))?.trim().into())
}

/// The value, if it is the file's that counts.
pub fn only_in_env_file(name: &str) -> Option<&'static str> {
    in_env_file(name).filter(|_| in_environment(name).is_none())
}

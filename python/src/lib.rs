//! `coresync._core`, the extension module under the Python package. `coresync/_core.pyi` gives its types.

mod builder;
mod device;
mod errors;
mod nki;
mod program;
mod results;
mod schedule;
mod worker;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // Silent unless RUST_LOG asks.
    let _ = env_logger::try_init_from_env(env_logger::Env::default().default_filter_or("off"));
    worker::quieten_panics();
    device::settle_at_exit();

    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<builder::Buffer>()?;
    module.add_class::<builder::Builder>()?;
    module.add_class::<builder::Counter>()?;
    module.add_class::<builder::Thread>()?;
    module.add_class::<nki::At>()?;
    module.add_class::<nki::Recorder>()?;
    module.add_class::<program::Program>()?;
    module.add_class::<results::Pictures>()?;
    module.add_class::<schedule::Schedule>()?;
    Ok(())
}

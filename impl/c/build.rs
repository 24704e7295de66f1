//! Names the shared library, and keeps it loaded: threads and pools have pointers into it.

fn main() {
    let major = env!("CARGO_PKG_VERSION_MAJOR");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libleasehold.so.{major},-z,nodelete");
}

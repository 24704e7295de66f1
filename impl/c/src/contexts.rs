//! The functions for the end of a context.

use crate::arguments::{self, Data, is_null, require};
use crate::status::{Failure, Status, answer};
use leasehold::CloseToken;
use leasehold::cuda::foreign;
use leasehold::cudarc::driver::sys::CUcontext;
use std::ptr::null_mut;

#[unsafe(no_mangle)]
extern "C" fn leasehold_close(context: CUcontext, timeout_ms: i64) -> Status {
    answer(|| Ok(foreign::close(context, arguments::timeout(timeout_ms))?))
}

#[unsafe(no_mangle)]
extern "C" fn leasehold_abandon(context: CUcontext) -> Status {
    answer(|| Ok(foreign::abandon(context)?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_on_close(
    context: CUcontext,
    callback: Option<unsafe extern "C" fn(Data)>,
    data: Data,
    token: *mut *mut CloseToken,
) -> Status {
    // SAFETY: the caller vouches for the context, the callback and its data, and for a token that is not
    // null. The callback's code stays loaded.
    answer(|| unsafe {
        let callback = callback.ok_or_else(|| is_null("the callback"))?;
        foreign::pin(callback as usize);
        let registered = foreign::on_close(context, move || callback(data))?;
        if !token.is_null() {
            token.write(Box::into_raw(Box::new(registered)));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_remove_callback(token: *mut *mut CloseToken) -> Status {
    answer(|| {
        require(token, "the place of the token")?;
        // SAFETY: the caller vouches that a token which is not null came from `leasehold_on_close`.
        let token = unsafe {
            require(token.read(), "the token")?;
            Box::from_raw(token.replace(null_mut()))
        };
        let too_late = "the callback has begun to run, or its context has ended";
        if token.remove() { Ok(()) } else { Err(Failure::new(Status::Closed, too_late)) }
    })
}

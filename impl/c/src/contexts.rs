//! The functions for the end of a context.

use crate::arguments::{self, Data, is_null, require};
use crate::lookup;
use crate::status::{Failure, Status, answer};
use leasehold::CloseToken;
use leasehold::raw::contexts::{self, Context, from_core, or_sleep};
use leasehold::raw::driver::RawContext;
use leasehold::raw::pin_owner;
use leasehold_model::Error::ShutDown;
use std::ptr::null_mut;

#[unsafe(no_mangle)]
extern "C" fn leasehold_close(context: RawContext, timeout_ms: i64) -> Status {
    let close = |life: &Context| match life.close_timeout(arguments::timeout(timeout_ms)) {
        Err(ShutDown) => Ok(()),
        closed => closed.map_err(from_core),
    };
    // A lease from before a reset must not keep the present life open.
    answer(|| Ok(lookup::find(context)?.iter().rev().map(close).fold(Ok(()), Result::and)?))
}

#[unsafe(no_mangle)]
extern "C" fn leasehold_abandon(context: RawContext) -> Status {
    answer(|| Ok(lookup::find(context).map(|lives| lives.iter().for_each(Context::abandon))?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn leasehold_on_close(
    context: RawContext,
    callback: Option<unsafe extern "C" fn(Data)>,
    data: Data,
    token: *mut *mut CloseToken,
) -> Status {
    // SAFETY: the caller vouches for the context, the callback and its data, and for a token that is not
    // null. The callback's code stays loaded.
    answer(|| unsafe {
        let callback = callback.ok_or_else(|| is_null("the callback"))?;
        pin_owner(callback as usize);
        let registered =
            contexts::on_close(&or_sleep(lookup::open(context))?, move || callback(data))?;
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

//! Contexts: their addresses, lives and the per-thread stack.
//!
//! The atomics change only under the state lock, and are `SeqCst` for readers that do not take it.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use super::device::{self, DEVICES, MIB};
use crate::control::Tally;
use crate::ffi::Out;
use crate::process::die;
use crate::state::{self, State};
use crate::status::*;
use crate::thread::{self, STACK};

/// One life of a context. Addresses come back; ids never do.
pub type ContextId = u64;

const CONTEXT_BYTES: usize = 524 * MIB;
const FIRST_ADDRESS: usize = 0xc0_0000_0000;
const STRIDE: usize = 0x100;

/// The id living at each address, or zero. The first `DEVICES` are the primary contexts.
static SLOTS: [AtomicU64; 512] = [const { AtomicU64::new(0) }; 512];
pub static STARTED: [AtomicU64; DEVICES] = [const { AtomicU64::new(0) }; DEVICES];
pub static RETAINS: [AtomicU64; DEVICES] = [const { AtomicU64::new(0) }; DEVICES];

pub struct Context {
    slot: usize,
    pub device: usize,
    /// Device memory that comes back with the context: its own, its handles' and `cuMemAlloc`'s.
    pub charged: usize,
    pub sticky: Status,
    /// The libraries that have had a handle in it.
    pub libraries: BTreeSet<&'static str>,
    pub green: bool,
    /// When the pretend kernel of `test_driver_occupy` ends.
    pub occupied_until: Option<Instant>,
}

impl Context {
    pub fn address(&self) -> usize {
        address_of(self.slot)
    }
}

/// A primary context has the slot of its device.
pub fn address_of(slot: usize) -> usize {
    FIRST_ADDRESS + slot * STRIDE
}

fn slot_at(address: usize) -> usize {
    let slot = address.wrapping_sub(FIRST_ADDRESS) / STRIDE;
    if slot >= SLOTS.len() || address_of(slot) != address {
        die(format_args!("{address:#x} is not a context"));
    }
    slot
}

fn living_in(slot: usize) -> Result<ContextId> {
    Some(SLOTS[slot].load(SeqCst)).filter(|&id| id != 0).ok_or(CONTEXT_IS_DESTROYED)
}

/// The slot of a context that the caller passed. Only a primary one may be named while dead.
fn named(address: usize) -> Result<usize> {
    require(address != 0, INVALID_CONTEXT)?;
    let slot = slot_at(address);
    if slot >= DEVICES && living_in(slot).is_err() {
        die(format_args!("names the destroyed context {address:#x}, which is undefined"));
    }
    Ok(slot)
}

pub fn current() -> Result<ContextId> {
    living_in(slot_at(thread::current().ok_or(INVALID_CONTEXT)?))
}

pub fn named_or_current(address: usize) -> Result<ContextId> {
    if address == 0 { current() } else { living_in(named(address)?) }
}

pub fn is_first_primary(id: ContextId) -> bool {
    living_in(0) == Ok(id)
}

pub fn live_count() -> u64 {
    (0..SLOTS.len()).filter(|&slot| living_in(slot).is_ok()).count() as u64
}

/// Waits for the context's pretend kernel, if it has one.
pub fn wait_until_idle(id: ContextId) {
    let until = state::lock().context(id).ok().and_then(|context| context.occupied_until);
    if let Some(until) = until {
        std::thread::sleep(until.saturating_duration_since(Instant::now()));
    }
}

impl State {
    pub fn context(&mut self, id: ContextId) -> Result<&mut Context> {
        self.contexts.get_mut(&id).ok_or(CONTEXT_IS_DESTROYED)
    }

    /// The primary context for a green one, which shares its memory and handles; else `id` itself.
    pub fn root(&self, id: ContextId) -> ContextId {
        let green = self.contexts.get(&id).filter(|context| context.green);
        green.and_then(|context| living_in(context.device).ok()).unwrap_or(id)
    }

    /// The context, unless it has a sticky error.
    pub fn healthy(&mut self, id: ContextId) -> Result<&mut Context> {
        let context = self.context(id)?;
        require(context.sticky == 0, context.sticky)?;
        Ok(context)
    }

    /// The context that a library gets: the current one, else a primary one, started unasked.
    pub fn implicit_context(&mut self) -> Result<ContextId> {
        let slot = thread::current().map_or(0, slot_at);
        if slot < DEVICES && current().is_err() {
            self.start(slot, slot)?;
            RETAINS[slot].fetch_max(1, SeqCst);
            Tally::ImplicitBinds.add(1);
            set_current(address_of(slot))?;
        }
        current()
    }

    fn retain_primary(&mut self, device: usize) -> Result {
        self.start(device, device)?;
        RETAINS[device].fetch_add(1, SeqCst);
        Ok(())
    }

    fn release_primary(&mut self, device: usize) -> Result {
        require(RETAINS[device].load(SeqCst) > 0, INVALID_CONTEXT)?;
        if RETAINS[device].fetch_sub(1, SeqCst) == 1 {
            self.end(device);
        }
        Ok(())
    }

    fn start(&mut self, slot: usize, device: usize) -> Result {
        if living_in(slot).is_err() {
            self.require_free(device, CONTEXT_BYTES)?;
            let id = self.serial() as ContextId;
            let charged = CONTEXT_BYTES;
            let context = Context {
                slot,
                device,
                charged,
                sticky: 0,
                libraries: BTreeSet::new(),
                green: false,
                occupied_until: None,
            };
            self.contexts.insert(id, context);
            SLOTS[slot].store(id, SeqCst);
            STARTED[device].fetch_add(1, SeqCst);
        }
        Ok(())
    }

    fn end(&mut self, slot: usize) {
        let id = SLOTS[slot].swap(0, SeqCst);
        self.contexts.remove(&id);
        self.end_streams_of(id, slot < DEVICES);
        self.end_allocations_of(id);
        self.events.retain(|_, event| event.context != id);
        self.captures.retain(|capture| capture.origin.context != id);
        let orphans = self.handles.values().filter(|handle| handle.context == id).count();
        Tally::OrphanedHandles.add(orphans as i64);
    }
}

fn set_current(address: usize) -> Result {
    STACK.with_borrow_mut(|stack| stack.pop());
    if address == 0 { Ok(()) } else { push(address) }
}

fn push(address: usize) -> Result {
    named(address).map(|_| STACK.with_borrow_mut(|stack| stack.push(address)))
}

fn create(out: &Out<usize>, device: i32) -> Result {
    let mut state = state::lock();
    let slot = (DEVICES..SLOTS.len()).find(|&slot| living_in(slot).is_err());
    let slot = slot.ok_or(OUT_OF_MEMORY)?;
    out.set(0)?;
    state.start(slot, device::index(device)?)?;
    push(address_of(slot))?;
    out.set(address_of(slot))
}

fn synchronize(id: ContextId) -> Result {
    wait_until_idle(id);
    let mut state = state::lock();
    state.healthy(id)?;
    state.spoil(|capture| capture.origin.context == id)?;
    state.settle(usize::MAX, |queue| queue.context == id);
    Ok(())
}

fn get_device(out: &Out<i32>, address: usize) -> Result {
    out.set(state::lock().context(named_or_current(address)?)?.device as i32)
}

exports! {
    fn cuDevicePrimaryCtxRetain(out: Out<usize>, device: i32) {
        let (device, mut state) = (device::index(device)?, state::lock());
        out.set(address_of(device))?;
        state.retain_primary(device)
    }
    fn cuDevicePrimaryCtxRelease_v2(device: i32) {
        state::lock().release_primary(device::index(device)?)
    }
    fn cuDevicePrimaryCtxReset_v2(device: i32) {
        device::index(device).map(|device| state::lock().end(device))
    }
    fn cuDevicePrimaryCtxGetState(device: i32, flags: Out<u32>, active: Out<i32>) {
        active.set(living_in(device::index(device)?).is_ok().into())?;
        flags.set(0)
    }
    fn cuDevicePrimaryCtxSetFlags_v2(device: i32, _flags: u32) { device::index(device).map(drop) }

    fn cuCtxCreate_v2(out: Out<usize>, _flags: u32, device: i32) { create(&out, device) }
    fn cuCtxCreate_v3(out: Out<usize>, _affinity: usize, _count: i32, _flags: u32, device: i32) {
        create(&out, device)
    }
    fn cuCtxCreate_v4(out: Out<usize>, _parameters: usize, _flags: u32, device: i32) {
        create(&out, device)
    }
    fn cuCtxDestroy_v2(address: usize) {
        let mut state = state::lock();
        let slot = named(address)?;
        require(slot >= DEVICES && !state.context(living_in(slot)?)?.green, INVALID_CONTEXT)?;
        state.end(slot);
        if thread::current() == Some(address) { set_current(0) } else { Ok(()) }
    }

    // A green context has the address of the context that stands for it, and takes no resources.
    fn cuDeviceGetDevResource(device: i32, _resource: usize, _kind: u32) { device::index(device).map(drop) }
    fn cuDevResourceGenerateDesc(out: Out<usize>, _resources: usize, _count: u32) { out.set(1) }
    fn cuGreenCtxCreate(out: Out<usize>, _description: usize, device: i32, _flags: u32) {
        create(&out, device)?;
        let mut state = state::lock();
        let context = state.context(current()?)?;
        (context.green, context.charged) = (true, 0);
        state.retain_primary(device as usize)?;
        set_current(0)
    }
    fn cuCtxFromGreenCtx(out: Out<usize>, green: usize) { out.set(green) }
    fn cuGreenCtxDestroy(green: usize) {
        let (slot, mut state) = (named(green)?, state::lock());
        let device = state.context(living_in(slot)?)?.device;
        state.end(slot);
        state.release_primary(device)
    }
    fn cuStreamGetGreenCtx(stream: usize, out: Out<usize>) {
        let mut state = state::lock();
        let queue = state.queue(stream)?;
        let context = state.context(queue.context)?;
        // On a GPU the per-thread stream, whose address is 2, names no green context.
        out.set(if context.green && stream != 2 { context.address() } else { 0 })
    }

    fn cuCtxGetCurrent(out: Out<usize>) { out.set(thread::current().unwrap_or(0)) }
    fn cuCtxSetCurrent(address: usize) { set_current(address) }
    fn cuCtxPushCurrent_v2(address: usize) { push(address) }
    fn cuCtxPopCurrent_v2(out: Out<usize>) {
        let popped = STACK.with_borrow_mut(|stack| stack.pop());
        popped.map(|address| out.offer(address)).ok_or(INVALID_CONTEXT)
    }
    fn cuCtxGetId(address: usize, id: Out<u64>) { id.set(named_or_current(address)?) }
    fn cuCtxGetDevice(device: Out<i32>) { get_device(&device, 0) }
    fn cuCtxGetDevice_v2(device: Out<i32>, address: usize) { get_device(&device, address) }
    fn cuCtxGetApiVersion(address: usize, version: Out<u32>) {
        named_or_current(address)?;
        version.set(3020)
    }
    fn cuCtxSynchronize() { synchronize(current()?) }
    fn cuCtxSynchronize_v2(address: usize) { synchronize(named_or_current(address)?) }
    fn cuCtxSetFlags(_flags: u32) { current().map(drop) }
    fn cuCtxGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) {
        least.offer(0);
        greatest.offer(-5);
        current().map(drop)
    }
}

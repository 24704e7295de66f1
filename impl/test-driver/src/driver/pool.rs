//! Memory pools, and allocation in stream order.

use super::block::Block;
use super::device::{self, DEVICES, MIB, TOTAL_MEMORY};
use super::memory::Source;
use super::stream::Queue;
use crate::ffi::{In, Out};
use crate::state::{self, State};
use crate::status::*;

/// A pool takes memory from its device in multiples of this.
const GRANULE: usize = 32 * MIB;
/// The address of device 0's default pool; the other devices' follow.
const FIRST_DEFAULT: usize = 0x10;

const RELEASE_THRESHOLD: u32 = 4;
const RESERVED_NOW: u32 = 5;
const USED_NOW: u32 = 7;

#[derive(Default)]
pub struct Pool {
    pub device: usize,
    pub reserved: usize,
    used: usize,
    threshold: usize,
    /// Its `maxSize`, if it was given one.
    limit: Option<usize>,
    /// It lingers until its last allocation is freed.
    destroyed: bool,
}

impl Pool {
    fn trim_to(&mut self, keep: usize) {
        self.reserved = keep.clamp(self.used, self.reserved).next_multiple_of(GRANULE);
    }
}

/// The start of `CUmemPoolProps`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Properties {
    _types: [u32; 3],
    device: i32,
    _security: usize,
    max_size: usize,
}

fn is_default(pool: usize) -> bool {
    (FIRST_DEFAULT..FIRST_DEFAULT + DEVICES).contains(&pool)
}

impl State {
    fn pool(&mut self, address: usize) -> Result<&mut Pool> {
        if is_default(address) {
            let device = address - FIRST_DEFAULT;
            self.pools.entry(address).or_insert(Pool { device, ..Pool::default() });
        }
        self.pools.get_mut(&address).filter(|pool| !pool.destroyed).ok_or(INVALID_VALUE)
    }

    pub fn refund_pool(&mut self, address: usize, bytes: usize) {
        self.pools.entry(address).and_modify(|pool| pool.used -= bytes);
        self.pools.retain(|_, pool| !pool.destroyed || pool.used > 0);
    }

    /// Each pool that the program created reserves twice the most that it may hold.
    pub fn pool_address_space(&self) -> usize {
        let created = self.pools.iter().filter(|&(&address, _)| !is_default(address));
        created.map(|(_, pool)| 2 * pool.limit.unwrap_or(TOTAL_MEMORY)).sum()
    }

    /// At a synchronisation, pools give back what they hold above their threshold.
    pub fn release_pools(&mut self) {
        self.pools.values_mut().for_each(|pool| pool.trim_to(pool.threshold));
    }
}

fn allocate(out: &Out<usize>, len: usize, pool: Option<usize>, stream: usize) -> Result {
    let mut state = state::lock();
    let queue @ Queue { context, .. } = state.queue(stream)?;
    state.note_allocation(queue);
    let address = pool.unwrap_or(FIRST_DEFAULT + state.context(context)?.device);
    let &mut Pool { device, reserved, used, limit, .. } = state.pool(address)?;
    out.set(0)?;
    if len == 0 {
        return Ok(());
    }
    require(limit.is_none_or(|limit| len <= limit - used), OUT_OF_MEMORY)?;
    let block = Block::new(len)?;
    let growth = (used + len).next_multiple_of(GRANULE).saturating_sub(reserved);
    state.require_free(device, growth)?;
    let pool = state.pool(address)?;
    pool.used += len;
    pool.reserved += growth;
    out.set(state.adopt(block, is_default(address).then_some(context), Source::Pool(address)))
}

fn default_pool(out: &Out<usize>, device: i32) -> Result {
    out.set(FIRST_DEFAULT + device::index(device)?)
}

exports! {
    fn cuMemAllocAsync(out: Out<usize>, len: usize, stream: usize) {
        allocate(&out, len, None, stream)
    }
    fn cuMemAllocFromPoolAsync(out: Out<usize>, len: usize, pool: usize, stream: usize) {
        allocate(&out, len, Some(pool), stream)
    }
    fn cuMemFreeAsync(address: usize, stream: usize) {
        let mut state = state::lock();
        state.queue(stream)?;
        state.free(address)
    }

    fn cuDeviceGetDefaultMemPool(out: Out<usize>, device: i32) { default_pool(&out, device) }
    fn cuDeviceGetMemPool(out: Out<usize>, device: i32) { default_pool(&out, device) }
    fn cuMemPoolCreate(out: Out<usize>, properties: In<Properties>) {
        let Properties { device, max_size, .. } = properties.get()?;
        let (device, mut state) = (device::index(device)?, state::lock());
        let limit = (max_size > 0).then_some(max_size);
        let address = state.serial();
        out.set(address)?;
        state.pools.insert(address, Pool { device, limit, ..Pool::default() });
        Ok(())
    }
    fn cuMemPoolDestroy(pool: usize) {
        require(!is_default(pool), INVALID_VALUE)?;
        let mut state = state::lock();
        state.pool(pool)?.destroyed = true;
        state.refund_pool(pool, 0);
        Ok(())
    }
    fn cuMemPoolTrimTo(pool: usize, keep: usize) {
        state::lock().pool(pool).map(|pool| pool.trim_to(keep))
    }
    fn cuMemPoolSetAttribute(pool: usize, attribute: u32, value: In<usize>) {
        let mut state = state::lock();
        let pool = state.pool(pool)?;
        if attribute == RELEASE_THRESHOLD {
            pool.threshold = value.get()?;
        }
        Ok(())
    }
    fn cuMemPoolGetAttribute(pool: usize, attribute: u32, value: Out<usize>) {
        let mut state = state::lock();
        let pool = state.pool(pool)?;
        match attribute {
            RELEASE_THRESHOLD => value.set(pool.threshold),
            RESERVED_NOW => value.set(pool.reserved),
            USED_NOW => value.set(pool.used),
            _ => Err(NOT_SUPPORTED),
        }
    }
}

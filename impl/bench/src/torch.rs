//! PyTorch's own handle look-up, called from native threads with no Python in the process.

use leasehold::cudarc::driver::CudaStream;
use libloading::Library;
use std::error::Error;
use std::ffi::c_void;

type Lookup = unsafe extern "C" fn() -> *mut c_void;
type LookupWithSetup = unsafe extern "C" fn(bool) -> *mut c_void;
type Constant = unsafe extern "C" fn() -> i32;
type Empty =
    unsafe extern "C" fn(i64, *const i64, *const i64, i32, i32, i32, *mut *mut c_void) -> i32;
type CreateGuard = unsafe extern "C" fn(*mut c_void, i32, *mut *mut c_void) -> i32;
type DeleteGuard = unsafe extern "C" fn(*mut c_void) -> i32;

#[derive(Clone, Copy)]
pub struct Torch {
    get_handle: GetHandle,
    create_guard: CreateGuard,
    delete_guard: DeleteGuard,
}

/// `at::cuda::getCurrentCUDABlasHandle`, which some versions give an argument.
#[derive(Clone, Copy)]
enum GetHandle {
    Plain(Lookup),
    WithSetup(LookupWithSetup),
}

/// Keeps a stream as PyTorch's current one on this thread.
pub struct StreamGuard(*mut c_void, DeleteGuard);

impl Drop for StreamGuard {
    fn drop(&mut self) {
        // SAFETY: the guard is PyTorch's, and is deleted once.
        unsafe { self.1(self.0) };
    }
}

impl Torch {
    pub fn load() -> Result<Option<Self>, Box<dyn Error>> {
        let Some(path) = std::env::var_os("LEASEHOLD_TORCH").filter(|path| !path.is_empty()) else {
            println!("PyTorch is skipped: LEASEHOLD_TORCH is not set.");
            return Ok(None);
        };
        // SAFETY: these are the signatures in PyTorch's headers, and the library is never unloaded.
        unsafe {
            let torch = Box::leak(Box::new(Library::new(&path)?));
            // A first tensor starts the allocator, from which the look-up takes its workspace.
            let float = torch.get::<Constant>("aoti_torch_dtype_float32")?();
            let cuda = torch.get::<Constant>("aoti_torch_device_type_cuda")?();
            let mut tensor = std::ptr::null_mut();
            if torch.get::<Empty>("aoti_torch_empty_strided")?(
                1,
                &1,
                &1,
                float,
                cuda,
                0,
                &raw mut tensor,
            ) != 0
            {
                return Err("PyTorch could not allocate on device 0".into());
            }
            let get_handle = match torch.get("_ZN2at4cuda24getCurrentCUDABlasHandleEv") {
                Ok(lookup) => GetHandle::Plain(*lookup),
                Err(_) => {
                    GetHandle::WithSetup(*torch.get("_ZN2at4cuda24getCurrentCUDABlasHandleEb")?)
                }
            };
            Ok(Some(Self {
                get_handle,
                create_guard: *torch.get("aoti_torch_create_cuda_stream_guard")?,
                delete_guard: *torch.get("aoti_torch_delete_cuda_stream_guard")?,
            }))
        }
    }

    pub fn use_stream(self, stream: &CudaStream) -> StreamGuard {
        let mut guard = std::ptr::null_mut();
        // SAFETY: the stream is of device 0, and `guard` is writable.
        let status = unsafe { (self.create_guard)(stream.cu_stream().cast(), 0, &raw mut guard) };
        assert_eq!(status, 0, "PyTorch refused the stream");
        StreamGuard(guard, self.delete_guard)
    }

    #[inline]
    pub fn handle(self) -> *mut c_void {
        // SAFETY: `load` has started PyTorch's CUDA side.
        unsafe {
            match self.get_handle {
                GetHandle::Plain(lookup) => lookup(),
                GetHandle::WithSetup(lookup) => lookup(true),
            }
        }
    }
}

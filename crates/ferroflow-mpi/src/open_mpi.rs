//! Open MPI's binary interface, in which a communicator, datatype or op is the address of an exported object.

use std::ffi::{CStr, OsString, c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

use libloading::Library;

use crate::Result;

type Object = *mut c_void;

/// The library of Open MPI 3 to 5.
const LIBRARY: &str = if cfg!(target_os = "macos") { "libmpi.40.dylib" } else { "libmpi.so.40" };
const IN_PLACE: *const c_void = std::ptr::without_provenance(1);
const THREAD_SERIALIZED: c_int = 2;
const MAX_ERROR_STRING: usize = 256;

pub(crate) enum Reduction {
    Sum,
    Max,
}

/// A type that MPI can reduce.
pub(crate) trait Number {
    const DATATYPE: &str;
}

impl Number for f32 {
    const DATATYPE: &str = "ompi_mpi_float";
}

impl Number for f64 {
    const DATATYPE: &str = "ompi_mpi_double";
}

/// The library, between `MPI_Init_thread` and `MPI_Finalize`.
pub(crate) struct OpenMpi(&'static Library);

/// Calls a function of the library, whose argument types are as written, and checks what it returns.
macro_rules! call {
    ($mpi:ident.$name:ident($($argument:expr => $type:ty),*)) => {
        $mpi.check(stringify!($name), $mpi.symbol::<unsafe extern "C" fn($($type),*) -> c_int>(stringify!($name))?($($argument),*))
    };
}

/// # Safety
/// Loading runs the library's initialisers.
unsafe fn open(path: OsString) -> std::result::Result<Library, libloading::Error> {
    // Open MPI's plugins look for its symbols among the global ones.
    #[cfg(unix)]
    use libloading::os::unix::{self, RTLD_GLOBAL, RTLD_NOW};
    #[cfg(unix)]
    // SAFETY: By this function's contract.
    return unsafe { unix::Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL) }.map(Library::from);
    #[cfg(not(unix))]
    // SAFETY: By this function's contract.
    return unsafe { Library::new(path) };
}

impl OpenMpi {
    pub(crate) fn start() -> Result<Self> {
        static HAS_STARTED: AtomicBool = AtomicBool::new(false);
        // SAFETY: The library is the system's Open MPI, or the one that the user named.
        let library =
            unsafe { open(std::env::var_os("FERROFLOW_LIBMPI").unwrap_or(LIBRARY.into())) }.map_err(|cause| {
                format!("Open MPI could not be loaded ({cause}); install it, or set FERROFLOW_LIBMPI to its library")
            })?;
        let mpi = Self(Box::leak(Box::new(library)));
        let (world, return_errors) = (mpi.world()?, mpi.object("ompi_mpi_errors_return")?);
        if HAS_STARTED.swap(true, Ordering::Relaxed) {
            return Err("a process can start MPI only once".into());
        }
        let (nothing, mut provided) = (std::ptr::null_mut(), 0);
        // SAFETY: The types are those of `mpi.h`, the library is Open MPI, and this is the first and only start.
        unsafe {
            call!(mpi.MPI_Init_thread(nothing => Object, nothing => Object, THREAD_SERIALIZED => c_int, &mut provided => *mut c_int))?;
            call!(mpi.MPI_Comm_set_errhandler(world => Object, return_errors => Object))?;
        }
        if provided < THREAD_SERIALIZED { Err("this Open MPI was built without threads".into()) } else { Ok(mpi) }
    }

    /// The rank, and the number of ranks.
    pub(crate) fn place(&self) -> Result<(usize, usize)> {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: The types are those of `mpi.h`.
        unsafe {
            call!(self.MPI_Comm_rank(self.world()? => Object, &mut rank => *mut c_int))?;
            call!(self.MPI_Comm_size(self.world()? => Object, &mut size => *mut c_int))?;
        }
        Ok((rank as usize, size as usize))
    }

    pub(crate) fn all_reduce<T: Number>(&self, values: &mut [T], reduction: Reduction) -> Result<()> {
        let (count, datatype) = (count(values)?, self.object(T::DATATYPE)?);
        let op = self.object(match reduction {
            Reduction::Sum => "ompi_mpi_op_sum",
            Reduction::Max => "ompi_mpi_op_max",
        })?;
        // SAFETY: The types are those of `mpi.h`, and the buffer holds `count` elements of the datatype.
        unsafe {
            call!(self.MPI_Allreduce(IN_PLACE => *const c_void, values.as_mut_ptr() => *mut T, count => c_int, datatype => Object, op => Object, self.world()? => Object))
        }
    }

    pub(crate) fn broadcast(&self, bytes: &mut [u8]) -> Result<()> {
        let (count, datatype) = (count(bytes)?, self.object("ompi_mpi_byte")?);
        // SAFETY: The types are those of `mpi.h`, and the buffer holds `count` bytes.
        unsafe {
            call!(self.MPI_Bcast(bytes.as_mut_ptr() => *mut u8, count => c_int, datatype => Object, 0 => c_int, self.world()? => Object))
        }
    }

    pub(crate) fn finalize(self) -> Result<()> {
        // SAFETY: MPI has been started, and this takes the only means to call it again.
        unsafe { call!(self.MPI_Finalize()) }
    }

    fn world(&self) -> Result<Object> {
        self.object("ompi_mpi_comm_world")
    }

    fn object(&self, name: &str) -> Result<Object> {
        // SAFETY: Any symbol's address is a pointer.
        unsafe { self.symbol(name) }
    }

    /// # Safety
    /// `T` is the type of the symbol's address.
    unsafe fn symbol<T: Copy>(&self, name: &str) -> Result<T> {
        // SAFETY: By this function's contract, and because the library is never unloaded.
        let found = unsafe { self.0.get::<T>(name.as_bytes()) };
        found.map(|symbol| *symbol).map_err(|_| format!("the library lacks {name}, so it is not Open MPI"))
    }

    fn check(&self, function: &str, code: c_int) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let (mut text, mut len) = ([0u8; MAX_ERROR_STRING + 1], 0);
        // SAFETY: The type is that of `mpi.h`, and the buffer is as long as it requires.
        unsafe {
            let describe: unsafe extern "C" fn(c_int, *mut c_char, *mut c_int) -> c_int =
                self.symbol("MPI_Error_string")?;
            describe(code, text.as_mut_ptr().cast(), &mut len);
        }
        Err(format!("{function}: {}", CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy()))
    }
}

fn count<T>(values: &[T]) -> Result<c_int> {
    values.len().try_into().map_err(|_| "the message is too long for MPI".into())
}

//! The few calls of GSSAPI (RFC 2744) that a client needs. The system's library is loaded when it is
//! first used, so building needs none, and it reads the user's own `krb5.conf` and ticket cache.

#![expect(unsafe_code, reason = "calls a C library")]

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use libloading::Library;

type Handle = *mut c_void;

#[repr(C)]
struct Buffer {
    length: usize,
    value: *const u8,
}

#[repr(C)]
#[cfg_attr(all(target_os = "macos", target_arch = "x86_64"), repr(packed(2)))]
struct Oid {
    length: u32,
    elements: *const u8,
}

/// 1.2.840.113554.1.2.1.4: a name of the form `service@host`.
const HOST_BASED_SERVICE: [u8; 10] = [0x2a, 0x86, 0x48, 0x86, 0xf7, 0x12, 1, 2, 1, 4];
/// Mutual authentication, replay and sequence checks, confidentiality and integrity.
const FLAGS: u32 = 2 | 4 | 8 | 16 | 32;
const CONTINUE_NEEDED: u32 = 1;
/// A major status has its errors in these bits.
const ERROR_BITS: u32 = 0xffff_0000;

/// Each takes a place for its minor status first, and returns its major one.
struct Api {
    import_name: unsafe extern "C" fn(&mut u32, &Buffer, &Oid, &mut Handle) -> u32,
    release_name: unsafe extern "C" fn(&mut u32, &mut Handle) -> u32,
    init_sec_context: InitSecContext,
    delete_sec_context: unsafe extern "C" fn(&mut u32, &mut Handle, *mut Buffer) -> u32,
    wrap:
        unsafe extern "C" fn(&mut u32, Handle, c_int, u32, &Buffer, &mut c_int, &mut Buffer) -> u32,
    unwrap:
        unsafe extern "C" fn(&mut u32, Handle, &Buffer, &mut Buffer, &mut c_int, *mut u32) -> u32,
    display_status:
        unsafe extern "C" fn(&mut u32, u32, c_int, *const Oid, &mut u32, &mut Buffer) -> u32,
    release_buffer: unsafe extern "C" fn(&mut u32, &mut Buffer) -> u32,
    _library: Library,
}

type InitSecContext = unsafe extern "C" fn(
    minor: &mut u32,
    credentials: Handle,
    context: &mut Handle,
    target: Handle,
    mechanism: *const Oid,
    flags: u32,
    lifetime: u32,
    bindings: Handle,
    input: &Buffer,
    actual_mechanism: *mut *const Oid,
    output: &mut Buffer,
    actual_flags: *mut u32,
    actual_lifetime: *mut u32,
) -> u32;

static API: LazyLock<Result<Api, libloading::Error>> = LazyLock::new(|| {
    let name = if cfg!(target_os = "linux") {
        "libgssapi_krb5.so.2".into()
    } else {
        libloading::library_filename("gssapi_krb5")
    };
    // SAFETY: MIT Kerberos may be loaded at any time, and these are the signatures of RFC 2744. The
    // functions are kept beside their library.
    unsafe {
        let library = Library::new(name)?;
        Ok(Api {
            import_name: *library.get("gss_import_name")?,
            release_name: *library.get("gss_release_name")?,
            init_sec_context: *library.get("gss_init_sec_context")?,
            delete_sec_context: *library.get("gss_delete_sec_context")?,
            wrap: *library.get("gss_wrap")?,
            unwrap: *library.get("gss_unwrap")?,
            display_status: *library.get("gss_display_status")?,
            release_buffer: *library.get("gss_release_buffer")?,
            _library: library,
        })
    }
});

impl Buffer {
    const EMPTY: Self = Self { length: 0, value: null() };

    fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), value: bytes.as_ptr() }
    }
}

impl Api {
    /// Copies and frees a buffer, which must be empty or have been filled by the library.
    unsafe fn take(&self, mut buffer: Buffer) -> Vec<u8> {
        if buffer.value.is_null() {
            return Vec::new();
        }
        // SAFETY: the library allocated `length` bytes there, and nothing else has the buffer.
        unsafe {
            let bytes = std::slice::from_raw_parts(buffer.value, buffer.length).to_vec();
            (self.release_buffer)(&mut 0, &mut buffer);
            bytes
        }
    }

    /// The error is the library's own text for the status. Kerberos's says more than GSSAPI's.
    fn check(&self, major: u32, minor: u32) -> Result<(), String> {
        if major & ERROR_BITS == 0 {
            return Ok(());
        }
        let ((status, kind), mut text) =
            (if minor == 0 { (major, 1) } else { (minor, 2) }, Buffer::EMPTY);
        // SAFETY: every pointer is to a live value, or null where the RFC allows that.
        let text = unsafe {
            (self.display_status)(&mut 0, status, kind, null(), &mut 0, &mut text);
            self.take(text)
        };
        Err(String::from_utf8_lossy(&text).into_owned())
    }
}

/// A security context with one server, as the user whose ticket is in the cache.
pub(super) struct Context {
    api: &'static Api,
    target: Handle,
    handle: Handle,
}

// SAFETY: a context may move between threads, and `&mut self` keeps it to one at a time.
unsafe impl Send for Context {}

impl Context {
    /// `target` is `service@host`.
    pub(super) fn new(target: &str) -> Result<Self, String> {
        let api = API.as_ref().map_err(|error| format!("cannot load GSSAPI ({error}); install MIT Kerberos, such as Debian's libgssapi-krb5-2"))?;
        let kind =
            Oid { length: HOST_BASED_SERVICE.len() as u32, elements: HOST_BASED_SERVICE.as_ptr() };
        let (mut context, mut minor) = (Self { api, target: null_mut(), handle: null_mut() }, 0);
        // SAFETY: the buffer and the OID outlive the call, which copies them.
        let major = unsafe {
            (api.import_name)(
                &mut minor,
                &Buffer::of(target.as_bytes()),
                &kind,
                &mut context.target,
            )
        };
        api.check(major, minor).map(|()| context)
    }

    /// Takes the server's last token. Returns the next one for it, and whether the context is established.
    pub(super) fn step(&mut self, token: &[u8]) -> Result<(Vec<u8>, bool), String> {
        let (mut minor, mut output) = (0, Buffer::EMPTY);
        // SAFETY: both handles are ours. A null asks for the default, or leaves out a result.
        let (major, output) = unsafe {
            let major = (self.api.init_sec_context)(
                &mut minor,
                null_mut(),
                &mut self.handle,
                self.target,
                null(),
                FLAGS,
                0,
                null_mut(),
                &Buffer::of(token),
                null_mut(),
                &mut output,
                null_mut(),
                null_mut(),
            );
            (major, self.api.take(output))
        };
        self.api.check(major, minor).map(|()| (output, major & CONTINUE_NEEDED == 0))
    }

    /// Signs a message, and may encrypt it.
    pub(super) fn wrap(&mut self, message: &[u8], encrypts: bool) -> Result<Vec<u8>, String> {
        let (mut minor, mut is_encrypted, mut output) = (0, 0, Buffer::EMPTY);
        // SAFETY: the handle is ours, and the message outlives the call.
        let (major, output) = unsafe {
            let major = (self.api.wrap)(
                &mut minor,
                self.handle,
                encrypts.into(),
                0,
                &Buffer::of(message),
                &mut is_encrypted,
                &mut output,
            );
            (major, self.api.take(output))
        };
        self.api.check(major, minor)?;
        if encrypts && is_encrypted == 0 {
            Err("the ticket does not allow encryption".into())
        } else {
            Ok(output)
        }
    }

    /// Checks a message. Returns it, and whether it came encrypted.
    pub(super) fn unwrap(&mut self, message: &[u8]) -> Result<(Vec<u8>, bool), String> {
        let (mut minor, mut was_encrypted, mut output) = (0, 0, Buffer::EMPTY);
        // SAFETY: the handle is ours, and the message outlives the call.
        let (major, output) = unsafe {
            let major = (self.api.unwrap)(
                &mut minor,
                self.handle,
                &Buffer::of(message),
                &mut output,
                &mut was_encrypted,
                null_mut(),
            );
            (major, self.api.take(output))
        };
        self.api.check(major, minor)?;
        // The remaining bits tell of a message that was replayed, or came out of order.
        if major == 0 {
            Ok((output, was_encrypted != 0))
        } else {
            Err("a message came out of order".into())
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: both handles are ours or null, and are not used again.
        unsafe {
            (self.api.delete_sec_context)(&mut 0, &mut self.handle, null_mut());
            (self.api.release_name)(&mut 0, &mut self.target);
        }
    }
}

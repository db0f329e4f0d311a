//! The standard streams and Ctrl-C, for a command that is run from a shell.

use std::{
    io::{self, BufWriter, Read, Write},
    os::windows::io::AsRawHandle,
};

use windows_sys::{
    Win32::{
        Foundation::STATUS_CONTROL_C_EXIT,
        System::{
            Console::{
                CONSOLE_SCREEN_BUFFER_INFO, ENABLE_VIRTUAL_TERMINAL_PROCESSING, GetConsoleMode,
                GetConsoleScreenBufferInfo, SetConsoleCtrlHandler, SetConsoleMode,
            },
            Threading::ExitProcess,
        },
    },
    core::BOOL,
};

use super::{
    outcome::check,
    wait::{Waitable, wait},
};

/// The terminal's rows and columns.
pub(crate) fn size() -> Option<[usize; 2]> {
    let mut screen = CONSOLE_SCREEN_BUFFER_INFO::default();
    // SAFETY: it only fills `screen` in.
    check(unsafe { GetConsoleScreenBufferInfo(io::stdout().as_raw_handle(), &mut screen) }).ok()?;
    let window = screen.srWindow;
    Some([window.Bottom - window.Top, window.Right - window.Left].map(|last| last as usize + 1))
}

/// Sleeps until `source` is ready. That no one reads a pipe any more shows only at the next write.
pub(crate) fn wait_while_output_is_read(source: &dyn Waitable) -> io::Result<()> {
    wait([source], None);
    Ok(())
}

/// The standard library's streams, which turn a console's UTF-16 into UTF-8 and back.
pub(crate) struct StandardStream;

impl StandardStream {
    pub fn input() -> Self {
        Self
    }

    pub fn output() -> BufWriter<Self> {
        BufWriter::with_capacity(64 << 10, Self)
    }
}

impl Read for StandardStream {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        io::stdin().read(bytes)
    }
}

impl Write for StandardStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// Lets Ctrl-C end the process, since an interpreter's handler only sets a flag that nothing reads
/// while the command runs. Also has the console act on the escape sequences of `top`.
pub(crate) struct CommandSignals {
    console_mode: Option<u32>,
}

impl CommandSignals {
    pub fn take() -> Self {
        let (console, mut mode) = (io::stdout().as_raw_handle(), 0);
        // SAFETY: the handler is a plain function, and a handle that is no console is an error.
        unsafe {
            SetConsoleCtrlHandler(Some(end_process), 1);
            let is_console = GetConsoleMode(console, &mut mode) != 0
                && SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
            Self { console_mode: is_console.then_some(mode) }
        }
    }
}

unsafe extern "system" fn end_process(_: u32) -> BOOL {
    // SAFETY: this is what Windows does in a program with no handler.
    unsafe { ExitProcess(STATUS_CONTROL_C_EXIT as u32) }
}

impl Drop for CommandSignals {
    fn drop(&mut self) {
        // SAFETY: this puts back what the program had before.
        unsafe {
            SetConsoleCtrlHandler(Some(end_process), 0);
            self.console_mode.inspect(|&mode| _ = SetConsoleMode(io::stdout().as_raw_handle(), mode));
        }
    }
}

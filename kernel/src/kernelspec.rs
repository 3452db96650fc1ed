//! How the kernel presents itself to Jupyter: the kernelspec on disk, and the answer to `kernel_info`.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::highlighting;
use crate::message::PROTOCOL_VERSION;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LOGOS: [(&str, &[u8]); 3] = [
    ("logo-svg.svg", include_bytes!("../assets/logo-svg.svg")),
    ("logo-32x32.png", include_bytes!("../assets/logo-32x32.png")),
    ("logo-64x64.png", include_bytes!("../assets/logo-64x64.png")),
];

/// Writes the kernelspec `sumac`, which starts this very executable with `options`, and returns its folder. The
/// extension that colours Sumac in JupyterLab goes beside it.
pub fn install(prefix: Option<&Path>, options: &[String]) -> Result<PathBuf, String> {
    let data = match prefix {
        Some(prefix) => prefix.join("share/jupyter"),
        None => user_data_folder().ok_or("there is no home folder: set JUPYTER_DATA_DIR, or pass --prefix DIR")?,
    };
    let program = env::current_exe().map_err(|error| format!("cannot find this program's own path: {error}"))?;
    let program = program.to_str().ok_or("Jupyter cannot start a program whose path is not UTF-8")?;
    let mut argv = vec![program];
    argv.extend(options.iter().map(String::as_str).chain(["kernel", "run", "{connection_file}"]));
    let spec = json!({
        "argv": argv,
        "display_name": "Sumac",
        "language": "sumac",
        "interrupt_mode": if sumac_system::process::HAS_SIGNALS { "signal" } else { "message" },
        "metadata": {"debugger": false},
    });
    let spec = format!("{spec:#}\n");
    let own = LOGOS.into_iter().chain([("kernel.json", spec.as_bytes())]);
    let (folder, extension) = (data.join("kernels/sumac"), highlighting::files());
    let own = own.map(|(name, bytes)| (folder.join(name), bytes));
    for (path, bytes) in own.chain(extension.iter().map(|(path, text)| (data.join(path), text.as_bytes()))) {
        let parent = path.parent().unwrap_or(&data);
        std::fs::create_dir_all(parent)
            .and_then(|()| std::fs::write(&path, bytes))
            .map_err(|error| format!("cannot write to {}: {error}", parent.display()))?;
    }
    Ok(folder)
}

/// The folder that `jupyter --data-dir` prints.
fn user_data_folder() -> Option<PathBuf> {
    let chosen = env::var_os("JUPYTER_DATA_DIR").filter(|value| !value.is_empty());
    chosen.map(PathBuf::from).or_else(sumac_system::files::jupyter_folder)
}

pub fn kernel_info() -> Value {
    json!({
        "status": "ok",
        "protocol_version": PROTOCOL_VERSION,
        "implementation": "sumac",
        "implementation_version": VERSION,
        "language_info": {
            "name": "sumac",
            "version": VERSION,
            "mimetype": "text/x-sumac",
            "file_extension": ".sm",
            // Without our extension, JupyterLab goes by the MIME type. Python shares comments, strings and most keywords.
            "codemirror_mode": {"name": "sumac", "mime": "text/x-python"},
            "pygments_lexer": "python",
        },
        "banner": format!("Sumac {VERSION}. Type :help for help."),
        "debugger": false,
        "help_links": [],
    })
}

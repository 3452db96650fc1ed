//! The files of the JupyterLab extension that colours Sumac. None of the modes that a kernel can name comes close.

use serde_json::json;
use sha2::{Digest, Sha256};
use sumac_session::{CONSTANTS, KEYWORDS};

const FOLDER: &str = "labextensions/sumac-highlighting";
const SCRIPT: &str = "static/remoteEntry.js";

/// Each file's path in Jupyter's data folder, and its text.
pub fn files() -> [(String, String); 2] {
    let script = include_str!("../assets/highlighting.js")
        .replace("__KEYWORDS__", &json!(KEYWORDS).to_string())
        .replace("__CONSTANTS__", &json!(CONSTANTS).to_string());
    // Browsers keep an extension for a year, so another script needs another address.
    let digest: String = Sha256::digest(&script)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    let package = json!({
        "name": "sumac-highlighting",
        "version": env!("CARGO_PKG_VERSION"),
        "description": "Colours and indents Sumac",
        "dependencies": {"@jupyterlab/codemirror": "^4.0.0"},
        "jupyterlab": {"extension": true, "_build": {"load": format!("{SCRIPT}?v={digest}"), "extension": "./extension"}},
    });
    [(format!("{FOLDER}/package.json"), format!("{package:#}\n")), (format!("{FOLDER}/{SCRIPT}"), script)]
}

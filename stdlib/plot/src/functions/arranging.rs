//! Puts plots together: `subplots` and `twinx`.

use sumac_array::{Result, bail};
use sumac_runtime::{Args, Host, Value};

use super::options;
use crate::Plot;
use crate::figure::{Body, Cells};
use crate::sharing::{self, Sharing};

pub(super) fn subplots(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let items = match args.value("plots") {
        Value::Tuple(items) => items.to_vec(),
        other => vec![other.clone()],
    };
    let as_plot = |item: &Value| match item.as_object::<Plot>() {
        Some(plot) => Ok(plot.clone()),
        None => bail!("`subplots` arranges plots, not {}", item.describe(); "write `subplots((p, q), cols=2)`"),
    };
    let plots = items.iter().map(as_plot).collect::<Result<Vec<_>>>()?;
    let squarish = if plots.len() <= 3 { plots.len() } else { (plots.len() - 1).isqrt() + 1 };
    let cols = args.optional("cols", Args::size)?.unwrap_or(squarish).min(plots.len());
    if cols == 0 {
        bail!("`subplots` needs at least one plot and one column");
    }
    let ratios = [ratios(args, "width_ratios", cols)?, ratios(args, "height_ratios", plots.len().div_ceil(cols))?];
    let cells = Cells { plots, ratios, title: options::caption(args, "title")? };
    let mut plot = Plot::new(Body::Cells(cells), options::size(args)?, options::font_size(args)?)?;
    for (name, is_x) in [("sharex", true), ("sharey", false)] {
        if let (Some(sharing), Body::Cells(cells)) = (read_sharing(args, name)?, &mut plot.body) {
            sharing::share(cells, is_x, sharing)?;
        }
    }
    Ok(Value::object(plot))
}

fn ratios(args: &Args, name: &str, count: usize) -> Result<Vec<f64>> {
    args.read(name, |value| match value.walk_length() {
        _ if value.is_none() => Ok(vec![1.0; count]),
        Ok(found) if found == count => {
            value.to_items()?.iter().map(|ratio| options::within(ratio, 1e-300..=1e300)).collect()
        }
        _ => bail!("expected {count} numbers, found {}", value.describe()),
    })
}

fn read_sharing(args: &Args, name: &str) -> Result<Option<Sharing>> {
    match args.value(name) {
        Value::Bool(is_shared) => Ok(is_shared.then_some(Sharing::All)),
        _ => {
            let at = options::choice(args, name, &["all", "row", "col"], "true or false")?;
            Ok(Some([Sharing::All, Sharing::Row, Sharing::Column][at]))
        }
    }
}

pub(super) fn twinx(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (plot, mut panel) = match args.value("plot").as_object::<Plot>() {
        Some(plot @ Plot { body: Body::Panel(panel), .. }) if panel.twin.is_none() => (plot, panel.clone()),
        _ => bail!("`twinx` takes a single plot that has one y axis"; "write `p + twinx(q)`"),
    };
    panel.layers.iter_mut().for_each(|layer| layer.is_twin = true);
    panel.twin = Some(std::mem::take(&mut panel.y));
    Plot::new(Body::Panel(panel), plot.size, plot.em).map(Value::object)
}

// A JupyterLab extension that colours Sumac. It needs no build: this is the container that JupyterLab loads, and it
// borrows CodeMirror from the modules that JupyterLab shares. `sumac kernel install` fills in the two lists of words.
(() => {
  const KEYWORDS = new Set(__KEYWORDS__);
  const CONSTANTS = new Set(__CONSTANTS__);
  const NUMBER = /^(0[xob][\da-f_]+|(\d[\d_]*(\.(?!\.)[\d_]*)?|\.\d[\d_]*)(e[-+]?\d+)?j?)/i;
  const NAME = /^[\p{XID_Start}_]\p{XID_Continue}*/u;

  // The state is a stack of what is open: brackets, and strings, whose fields hold code again.
  function inString(stream, state, { quote, isFormatted }) {
    if (isFormatted && stream.match(/^\{(?!\{)/)) {
      state.open.push({ isField: true });
      return "bracket";
    }
    while (!stream.eol()) {
      if (stream.match(quote)) {
        state.open.pop();
        break;
      }
      if (isFormatted && stream.match(/^\{(?!\{)/, false)) break;
      if (!stream.match(/^(\\[^{]|\{\{)/)) stream.next();
    }
    return "string";
  }

  function token(stream, state) {
    if (stream.sol()) {
      const unclosed = state.open.findIndex(({ quote }) => quote?.length === 1);
      if (unclosed >= 0) state.open.length = unclosed;
      state.previous = "";
    }
    const inner = state.open.at(-1);
    if (inner?.quote) return inString(stream, state, inner);
    if (stream.eatSpace()) return null;
    const style = code(stream, state, inner);
    state.previous = stream.current();
    return style;
  }

  function code(stream, state, inner) {
    if (inner?.isField && stream.match(/^(![rs]|:[^{}]*)+(?=[{}])/)) return "string";
    if (stream.match(/^#.*/)) return "comment";
    if (!inner && ["", ";"].includes(state.previous) && stream.match(/^(:|%%?)\w+/)) return "meta";
    const opening = stream.match(/^(rf|fr|[rf]?)("""|'''|"|')/i);
    if (opening) {
      state.open.push({ quote: opening[2], isFormatted: /f/i.test(opening[1]) });
      return "string";
    }
    if (stream.match(/^\.\.+/)) return "operator";
    if (stream.match(NUMBER)) return "number";
    if (stream.match(NAME)) {
      if (state.previous === ".") return "propertyName";
      if (KEYWORDS.has(stream.current())) return "keyword";
      if (CONSTANTS.has(stream.current())) return "atom";
      return state.previous === "fn" ? "variableName.function.definition" : "variableName";
    }
    if (stream.eat(/[([{]/)) {
      state.open.push({ indentation: stream.indentation() });
      return "bracket";
    }
    if (stream.eat(/[)\]}]/)) {
      state.open.pop();
      return "bracket";
    }
    if (stream.match(/^(:=|[-+*/%^@&|~<>=!]+)/)) return "operator";
    stream.next();
    return null;
  }

  const parser = {
    name: "sumac",
    startState: () => ({ open: [], previous: "" }),
    token,
    indent(state, after, context) {
      const inner = state.open.at(-1);
      if (!inner) return 0;
      return inner.indentation === undefined ? null : inner.indentation + (/^[)\]}]/.test(after) ? 0 : context.unit);
    },
    languageData: { commentTokens: { line: "#" }, indentOnInput: /^\s*[)\]}]$/ },
  };

  let shared;
  const borrow = async (name) => (await Object.values(shared[name])[0].get())();
  (window._JUPYTERLAB ??= {})["sumac-highlighting"] = {
    init(scope) {
      shared = scope;
    },
    async get() {
      const [lab, { LanguageSupport, StreamLanguage }] = await Promise.all(
        ["@jupyterlab/codemirror", "@codemirror/language"].map(borrow),
      );
      const activate = (_, languages) =>
        languages.addLanguage({
          name: "sumac",
          displayName: "Sumac",
          mime: "text/x-sumac",
          extensions: ["sm"],
          support: new LanguageSupport(StreamLanguage.define(parser)),
        });
      const plugin = { id: "sumac-highlighting:plugin", autoStart: true, requires: [lab.IEditorLanguageRegistry], activate };
      return () => ({ __esModule: true, default: plugin });
    },
  };
})();

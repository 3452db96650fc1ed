//! The TeX commands that stand for one symbol or word.

/// What TeX's spacing rules take a symbol for.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) enum Class {
    Ordinary,
    /// `\sin` or `\sum`.
    Operator,
    Binary,
    Relation,
    Open,
    Close,
    Punctuation,
}

/// In each table, a name is followed by its one character.
const TABLES: [(Class, &str); 7] = [
    (
        Class::Ordinary,
        "alphaα betaβ gammaγ deltaδ epsilonϵ varepsilonε zetaζ etaη thetaθ varthetaϑ iotaι kappaκ lambdaλ muμ nuν xiξ \
         omicronο piπ varpiϖ rhoρ varrhoϱ sigmaσ varsigmaς tauτ upsilonυ phiϕ varphiφ chiχ psiψ omegaω GammaΓ DeltaΔ \
         ThetaΘ LambdaΛ XiΞ PiΠ SigmaΣ UpsilonΥ PhiΦ PsiΨ OmegaΩ",
    ),
    (
        Class::Ordinary,
        "infty∞ partial∂ nabla∇ hbarℏ ellℓ Reℜ Imℑ alephℵ forall∀ exists∃ emptyset∅ angle∠ degree° prime′ dagger† \
         ldots… dots… cdots⋯ neg¬ AAÅ vert| Vert‖ |‖ backslash\\ odot⊙ perp⊥ top⊤ triangle△ square□ %% $$ ## && __",
    ),
    (Class::Operator, "sum∑ prod∏ int∫ iint∬ oint∮"),
    (
        Class::Binary,
        "pm± mp∓ times× cdot⋅ div÷ ast∗ star⋆ circ∘ bullet∙ oplus⊕ otimes⊗ cup∪ cap∩ wedge∧ vee∨ setminus∖",
    ),
    (
        Class::Relation,
        "le≤ leq≤ ge≥ geq≥ ne≠ neq≠ ll≪ gg≫ approx≈ sim∼ simeq≃ cong≅ equiv≡ propto∝ lesssim≲ gtrsim≳ in∈ notin∉ \
         subset⊂ subseteq⊆ supset⊃ to→ rightarrow→ leftarrow← leftrightarrow↔ Rightarrow⇒ Leftarrow⇐ Leftrightarrow⇔ \
         mapsto↦ uparrow↑ downarrow↓ parallel∥ mid∣",
    ),
    (Class::Open, "langle⟨ lfloor⌊ lceil⌈ lvert| lVert‖ {{"),
    (Class::Close, "rangle⟩ rfloor⌋ rceil⌉ rvert| rVert‖ }}"),
];

/// These are set upright, as they are spelt.
pub(super) const FUNCTIONS: &str =
    "sin cos tan cot sec csc arcsin arccos arctan sinh cosh tanh exp log ln lg det dim arg min max inf sup lim deg Pr";

/// Each symbol's name, character and class.
pub(super) fn all() -> impl Iterator<Item = (&'static str, char, Class)> {
    let entries = TABLES.iter().flat_map(|&(class, table)| table.split(' ').map(move |entry| (entry, class)));
    entries.filter_map(|(entry, class)| entry.char_indices().last().map(|(at, symbol)| (&entry[..at], symbol, class)))
}

/// A character as it is typed, or its proper form, and its class.
pub(super) fn typed(letter: char) -> (char, Class) {
    match letter {
        '-' | '−' => ('−', Class::Binary),
        '*' => ('∗', Class::Binary),
        '+' => (letter, Class::Binary),
        '=' | '<' | '>' | ':' => (letter, Class::Relation),
        '(' | '[' => (letter, Class::Open),
        ')' | ']' | '!' => (letter, Class::Close),
        ',' | ';' => (letter, Class::Punctuation),
        '|' => (letter, Class::Ordinary),
        _ => (letter, all().find(|symbol| symbol.1 == letter).map_or(Class::Ordinary, |symbol| symbol.2)),
    }
}

/// The double-struck or script capital, where the font has one.
pub(super) fn fancy(command: &str, letter: char) -> char {
    let pairs =
        if command == "mathbb" { "CℂHℍNℕPℙQℚRℝZℤE𝔼1𝟙" } else { "BℬEℰFℱHℋIℐLℒMℳRℛ" };
    let pairs: Vec<char> = pairs.chars().collect();
    pairs.chunks(2).find(|pair| pair[0] == letter).map_or(letter, |pair| pair[1])
}

#[cfg(test)]
mod tests {
    use crate::text::Face;

    #[test]
    fn the_font_has_every_symbol() {
        let fancy = ('0'..='Z').flat_map(|letter| ["mathbb", "mathcal"].map(|command| super::fancy(command, letter)));
        let missing: String =
            super::all().map(|symbol| symbol.1).chain(fancy).filter(|&c| !Face::Regular.has(c)).collect();
        assert_eq!(missing, "");
    }
}

//! Modules go one way: in no crate do sibling modules use each other in a circle.
//!
//! What a module's children use counts as used by the module. A parent and its own child may use
//! each other, and code under `#[cfg(test)]` may use anything.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItemFn, ItemFn, ItemImpl, ItemMod, ItemUse, Macro, UseTree};

/// The segments of a path. The path of a module starts below its crate's root.
type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    /// The path behind each name that a `use` brings in.
    imports: BTreeMap<String, Segments>,
    /// The paths in its code that start with `crate`, `super` or `self`.
    paths: BTreeSet<Segments>,
}

struct Crate<'a> {
    src: &'a Path,
    modules: BTreeMap<Segments, Module>,
    /// The module that is being read.
    current: Segments,
}

/// For each module, the siblings that it uses, each with the lines that show it.
type Uses = BTreeMap<Segments, BTreeMap<Segments, Vec<String>>>;

impl Crate<'_> {
    fn read_file(&mut self, file: &Path) {
        let text = fs::read_to_string(file).unwrap_or_else(|e| panic!("{}: {e}", file.display()));
        let code = syn::parse_file(&text).unwrap_or_else(|e| panic!("{}: {e}", file.display()));
        self.visit_file(&code);
    }

    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.current.clone()).or_default()
    }

    fn note(&mut self, path: Segments) {
        if path.first().is_some_and(|first| ["crate", "super", "self"].contains(&first.as_str())) {
            self.module().paths.insert(path);
        }
    }

    fn note_use(&mut self, mut path: Segments, tree: &UseTree) {
        let (item, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.note_use(path, &step.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.note_use(path.clone(), tree));
            }
            UseTree::Glob(_) => {
                let hides_siblings = path.iter().all(|step| step == "super" || step == "crate");
                assert!(!hides_siblings, "a glob hides what {:?} uses", self.current);
                return self.note(path);
            }
            UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
        };
        path.push(item.to_string());
        self.module().imports.insert(name.to_string(), path.clone());
        self.note(path);
    }

    /// A macro's arguments need not be Rust, so its paths are picked from the tokens.
    fn note_tokens(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut colons = 0;
        for token in tokens {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            if colons != 2 {
                self.note(std::mem::take(&mut path));
            }
            colons = 0;
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.note_tokens(group.stream()),
                _ => {}
            }
        }
        self.note(path);
    }

    /// The first module on `path` that is neither `user` nor one of its ancestors.
    fn follow(&self, user: &[String], mut at: Segments, path: &[String]) -> Option<Segments> {
        let (first, rest) = path.split_first()?;
        match first.as_str() {
            "crate" => at.clear(),
            "super" => _ = at.pop(),
            "self" => {}
            _ => {
                let child = [&at, &path[..1]].concat();
                if !self.modules.contains_key(&child) {
                    // `use log::log` names another crate, and following it would never end.
                    let import = self.modules[&at].imports.get(first).filter(|to| to[0] != *first);
                    return self.follow(user, at, &[import?, rest].concat());
                }
                at = child;
            }
        }
        if user.starts_with(&at) { self.follow(user, at, rest) } else { Some(at) }
    }

    fn uses(&self) -> Uses {
        let mut uses = Uses::new();
        for (user, module) in &self.modules {
            for path in &module.paths {
                let used = self.follow(user, user.clone(), path);
                if let Some(used) = used.filter(|used| !used.starts_with(user)) {
                    let of_sibling = uses.entry(user[..used.len()].to_vec()).or_default();
                    let line = format!("{} uses {}", user.join("::"), path.join("::"));
                    of_sibling.entry(used).or_default().push(line);
                }
            }
        }
        uses
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let is_test =
        |attribute: &Attribute| attribute.parse_args().is_ok_and(|word: syn::Ident| word == "test");
    attributes.iter().any(|attribute| attribute.path().is_ident("cfg") && is_test(attribute))
}

impl Visit<'_> for Crate<'_> {
    fn visit_item_mod(&mut self, item: &ItemMod) {
        if is_for_tests(&item.attrs) {
            return;
        }
        self.current.push(item.ident.to_string());
        self.module();
        let stem = self.src.join(self.current.join("/"));
        match item.content {
            Some(_) => visit::visit_item_mod(self, item),
            None if stem.with_extension("rs").exists() => {
                self.read_file(&stem.with_extension("rs"))
            }
            None => self.read_file(&stem.join("mod.rs")),
        }
        self.current.pop();
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        if !is_for_tests(&item.attrs) {
            self.note_use(Segments::new(), &item.tree);
        }
    }

    fn visit_item_fn(&mut self, item: &ItemFn) {
        if !is_for_tests(&item.attrs) {
            visit::visit_item_fn(self, item);
        }
    }

    fn visit_item_impl(&mut self, item: &ItemImpl) {
        if !is_for_tests(&item.attrs) {
            visit::visit_item_impl(self, item);
        }
    }

    fn visit_impl_item_fn(&mut self, item: &ImplItemFn) {
        if !is_for_tests(&item.attrs) {
            visit::visit_impl_item_fn(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.note(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &Macro) {
        self.visit_path(&call.path);
        self.note_tokens(call.tokens.clone());
    }
}

fn leads_to(uses: &Uses, from: &Segments, to: &Segments) -> bool {
    let mut seen = BTreeSet::new();
    let mut open = vec![from];
    while let Some(module) = open.pop() {
        if seen.insert(module) {
            open.extend(uses.get(module).into_iter().flat_map(BTreeMap::keys));
        }
    }
    seen.contains(to)
}

/// One line for each step of a circle in the crate whose root is this file.
fn circles(root: &Path) -> Vec<String> {
    let modules = BTreeMap::from([(Segments::new(), Module::default())]);
    let mut code = Crate { src: root.parent().unwrap(), modules, current: Segments::new() };
    code.read_file(root);
    let uses = code.uses();
    let mut steps = Vec::new();
    for (user, siblings) in &uses {
        for (used, lines) in siblings.iter().filter(|(used, _)| leads_to(&uses, used, user)) {
            steps.push(format!("{} -> {}: {}", user.join("::"), used.join("::"), lines.join(", ")));
        }
    }
    steps
}

#[test]
fn no_crate_has_a_circle_of_modules() {
    let manifest: toml::Table = fs::read_to_string("Cargo.toml").unwrap().parse().unwrap();
    let members = manifest["workspace"]["members"].as_array().unwrap();
    let mut found = String::new();
    for member in members.iter().map(|member| member.as_str().unwrap()).chain(["."]) {
        let roots = ["lib.rs", "main.rs"].map(|name| Path::new(member).join("src").join(name));
        let root = roots.iter().find(|root| root.exists()).unwrap();
        for step in circles(root) {
            found += &format!("\n{}: {step}", root.display());
        }
    }
    assert!(found.is_empty(), "modules use each other in a circle:{found}");
}

#[test]
fn a_circle_is_found_through_a_re_export_a_child_and_a_macro() {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().join("lib.rs");
    let modules = "
        pub use b::B;
        mod a { use crate::{B, base::Base}; }
        mod b { mod inner { fn f() { super::super::c::g() } } }
        mod c;
        mod base { #[cfg(test)] mod tests { use crate::a; } }";
    fs::write(&root, modules).unwrap();
    fs::write(dir.path().join("c.rs"), "fn g() { crate::base::f() }").unwrap();
    assert_eq!(circles(&root), [""; 0]);

    fs::write(dir.path().join("c.rs"), "fn g() { assert!(crate::a::f()) }").unwrap();
    let expected = [
        "a -> b: a uses crate::B",
        "b -> c: b::inner uses super::super::c::g",
        "c -> a: c uses crate::a::f",
    ];
    assert_eq!(circles(&root), expected);
}

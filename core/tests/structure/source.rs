//! Reads a crate's source, and follows each path in it to the file that defines its item.

use std::{collections::BTreeMap, fs, path::Path};

use syn::{
    Attribute, Item, ItemForeignMod, ItemUse, UseTree, Visibility,
    visit::{self, Visit},
};

/// A path from the crate's root, or as it is written.
pub type Module = Vec<String>;

pub struct Crate {
    pub files: BTreeMap<Module, File>,
}

/// What one file names outside its tests.
#[derive(Default)]
pub struct File {
    /// Each name that a `use` brings in. Those of globs are all `*`.
    names: Vec<(String, Module)>,
    defined: Vec<String>,
    /// Every path that it uses. Passing a name on is no use of it.
    paths: Vec<Module>,
    pub system_marks: Vec<String>,
}

impl Crate {
    /// `folder` is relative to core's manifest.
    pub fn read(folder: &str) -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        let (mut open, mut files) = (vec![root.clone()], Vec::new());
        while let Some(path) = open.pop() {
            if path.is_dir() && !path.ends_with("bin") {
                open.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else if path.extension() == Some("rs".as_ref()) && !path.ends_with("tests.rs") {
                let name = path.strip_prefix(&root).unwrap().with_extension("").display().to_string();
                let name = if name == "lib" { "" } else { name.trim_end_matches("/mod") };
                files.push((name.to_owned(), fs::read_to_string(&path).unwrap()));
            }
        }
        Self::parse(files.iter().map(|(name, text)| (&**name, &**text)))
    }

    pub fn parse<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let parse = |(name, text): (&str, &str)| {
            let mut file = File::default();
            file.visit_file(&syn::parse_file(text).unwrap_or_else(|error| panic!("{name}: {error}")));
            (name.split_terminator('/').map(String::from).collect(), file)
        };
        Self { files: files.into_iter().map(parse).collect() }
    }

    /// Each pair of a file and another whose item it uses.
    pub fn imports(&self) -> impl Iterator<Item = (Module, Module)> {
        let of_file = |(module, file): (&Module, &File)| {
            let mut targets: Vec<_> =
                file.paths.iter().filter_map(|path| self.resolve(module.clone(), path)).collect();
            targets.sort();
            targets.dedup();
            targets
                .into_iter()
                .filter(|target| target != module)
                .map(|target| (module.clone(), target))
                .collect::<Vec<_>>()
        };
        self.files.iter().flat_map(of_file)
    }

    /// The file that defines the item. `None` for a whole module, and for anything of another crate.
    fn resolve(&self, module: Module, path: &[String]) -> Option<Module> {
        let (first, rest) = path.split_first()?;
        let (file, child) = (&self.files[&module], [&module[..], &path[..1]].concat());
        let through = |(_, start): &(String, Module), rest: &[String]| {
            self.resolve(module.clone(), &[start, rest].concat())
        };
        match &**first {
            "crate" => self.resolve(Vec::new(), rest),
            "super" => self.resolve(module.split_last()?.1.to_vec(), rest),
            "self" => self.resolve(module, rest),
            _ if self.files.contains_key(&child) && !rest.is_empty() => self.resolve(child, rest),
            _ if file.defined.contains(first) => Some(module),
            _ => match file.names.iter().find(|(name, _)| name == first) {
                // A crate may have the name of what is taken from it.
                Some((_, start)) if start[0] == *first => None,
                Some(named) => through(named, rest),
                None if rest.is_empty() || first.starts_with(char::is_uppercase) => {
                    let is_own = |start: &Module| matches!(&*start[0], "crate" | "super" | "self");
                    file.names
                        .iter()
                        .filter(|(name, start)| name == "*" && is_own(start))
                        .find_map(|glob| through(glob, path))
                }
                None => None,
            },
        }
    }
}

impl File {
    /// Its paths, each with its first word spelled out.
    pub fn full_paths(&self) -> impl Iterator<Item = Module> {
        self.paths.iter().map(|path| match self.names.iter().find(|(name, _)| *name == path[0]) {
            Some((_, start)) => [start, &path[1..]].concat(),
            None => path.clone(),
        })
    }

    fn add_names(&mut self, start: Module, tree: &UseTree) {
        let with = |word: &syn::Ident| {
            if word == "self" && !start.is_empty() {
                start.clone()
            } else {
                [&start[..], &[word.to_string()]].concat()
            }
        };
        match tree {
            UseTree::Path(path) => self.add_names(with(&path.ident), &path.tree),
            UseTree::Name(name) => self.names.push((with(&name.ident).pop().unwrap(), with(&name.ident))),
            UseTree::Rename(rename) => self.names.push((rename.rename.to_string(), with(&rename.ident))),
            UseTree::Glob(_) => self.names.push(("*".to_owned(), start)),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_names(start.clone(), tree)),
        }
    }
}

fn condition(attribute: &Attribute) -> Option<String> {
    Some(attribute.meta.require_list().ok().filter(|list| list.path.is_ident("cfg"))?.tokens.to_string())
}

impl Visit<'_> for File {
    fn visit_item(&mut self, item: &Item) {
        let name = match item {
            Item::Mod(module) if module.attrs.iter().filter_map(condition).any(|text| text == "test") => {
                return;
            }
            Item::Const(item) => Some(&item.ident),
            Item::Enum(item) => Some(&item.ident),
            Item::Fn(item) => Some(&item.sig.ident),
            Item::Static(item) => Some(&item.ident),
            Item::Struct(item) => Some(&item.ident),
            Item::Trait(item) => Some(&item.ident),
            Item::Type(item) => Some(&item.ident),
            _ => None,
        };
        self.defined.extend(name.map(ToString::to_string));
        visit::visit_item(self, item);
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        let known = self.names.len();
        self.add_names(Vec::new(), &item.tree);
        if matches!(item.vis, Visibility::Inherited) {
            self.paths.extend(self.names[known..].iter().map(|(_, path)| path.clone()));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let words: Module = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        // A lone lower-case word is most often a variable.
        if words.len() > 1 || words[0].starts_with(char::is_uppercase) {
            self.paths.push(words);
        }
        visit::visit_path(self, path);
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        let is_of_the_system = |text: &String| {
            ["target_os", "target_env", "target_family", "unix", "windows"]
                .iter()
                .any(|word| text.contains(word))
        };
        self.system_marks
            .extend(condition(attribute).filter(is_of_the_system).map(|text| format!("cfg({text})")));
    }

    fn visit_item_foreign_mod(&mut self, _: &ItemForeignMod) {
        self.system_marks.push("an extern block".to_owned());
    }
}

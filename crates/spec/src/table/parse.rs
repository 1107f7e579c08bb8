//! From the table's text to its meaning.

use super::*;

#[derive(Debug, thiserror::Error)]
#[error("spec/{path}:{line}: {problem}")]
pub struct Error {
    path: &'static str,
    line: usize,
    problem: String,
}

type Parsed<T = ()> = Result<T, String>;

impl Source {
    /// Calls `each` on every entry, with comments dropped and indented lines joined on.
    fn entries(self, mut each: impl FnMut(&str) -> Parsed) -> Result<(), Error> {
        let mut entries: Vec<(usize, String)> = Vec::new();
        for (index, line) in self.text.lines().enumerate() {
            let line = line.split_once('#').map_or(line, |(code, _)| code).trim_end();
            match entries.last_mut() {
                _ if line.is_empty() => {}
                Some((_, entry)) if line.starts_with([' ', '\t']) => entry.push_str(line),
                _ => entries.push((index + 1, line.trim_start().to_owned())),
            }
        }
        entries.into_iter().try_for_each(|(line, entry)| {
            each(&entry).map_err(|problem| Error { path: self.path, line, problem })
        })
    }
}

impl Table {
    pub(super) fn parse(abi: Abi, data: [Source; 4], chapters: &[Source]) -> Result<Table, Error> {
        let [kinds, types, constants, callbacks] = data;
        let column = match abi {
            Abi::Mpich => 0,
            Abi::Standard => 1,
        };
        let mut table = Table {
            abi,
            kinds: Vec::new(),
            types: Vec::new(),
            constants: Vec::new(),
            callbacks: Vec::new(),
            functions: Vec::new(),
        };
        kinds.entries(|entry| table.add_kind(entry))?;
        types.entries(|entry| table.add_type(entry, column))?;
        let mut section = String::new();
        constants.entries(|entry| match entry.strip_prefix('[') {
            Some(heading) => {
                section = heading.to_owned();
                Ok(())
            }
            None => table.add_constant(entry, &section, column),
        })?;
        callbacks.entries(|entry| table.add_callback(entry))?;
        for chapter in chapters {
            chapter.entries(|entry| table.add_function(entry))?;
        }
        // A second pass, since a function may be another name for a later one.
        let mut functions = table.functions.iter();
        for chapter in chapters {
            chapter.entries(|_| match functions.next() {
                Some(function) if function.forms().any(|f| table.implementation(f).is_none()) => {
                    let other = function.same_as.as_deref().unwrap_or_default();
                    Err(format!("there is no {other} with the signature of {}", function.name))
                }
                _ => Ok(()),
            })?;
        }
        let mut functions = std::mem::take(&mut table.functions);
        functions.retain(|function| table.has_types_of(function));
        Ok(Table { functions, ..table })
    }

    /// An ABI that lacks a type lacks the functions that use it.
    fn has_types_of(&self, function: &Function) -> bool {
        let parameters =
            function.parameters.iter().filter(|it| it.kind.passing != Passing::Callback);
        let returned = match &function.returns {
            Returns::Value(c_type) => Some(c_type),
            _ => None,
        };
        (parameters.map(|parameter| &parameter.kind.c_type).chain(returned))
            .all(|name| !name.starts_with("MPI_") || self.types.iter().any(|it| it.name == *name))
    }

    /// The reference header of the standard ABI has none of the extensions.
    fn is_extension(&self, name: &str) -> bool {
        self.abi == Abi::Standard && name.starts_with("MPIX_")
    }

    fn add_kind(&mut self, entry: &str) -> Parsed {
        let [name, passing, c_type] = words(entry)[..] else {
            return Err("expected a name, a way of passing and a C type".into());
        };
        let passing = match passing {
            "value" => Passing::Value,
            "pointer" => Passing::Pointer,
            "address" => Passing::Address,
            _ => return Err(format!("unknown way of passing `{passing}`")),
        };
        self.kinds.push(Kind { name: name.into(), passing, c_type: c_type.into() });
        Ok(())
    }

    fn add_type(&mut self, entry: &str, column: usize) -> Parsed {
        let (name, columns) = entry.split_once(char::is_whitespace).unwrap_or((entry, ""));
        let columns: [&str; 2] = split(columns, '|')?.into();
        let field = |field: &str| match field.trim_end_matches(']').split_once('[') {
            Some((name, length)) => Ok((name.to_owned(), Some(number(length)? as usize))),
            None => Ok((field.to_owned(), None)),
        };
        let definition = match words(columns[column])[..] {
            ["-"] => return Ok(()),
            ["enum"] => Definition::Enum,
            ["{", ref fields @ .., "}"] => {
                Definition::Struct(fields.iter().copied().map(field).collect::<Parsed<_>>()?)
            }
            ref alias => Definition::Alias(alias.join(" ")),
        };
        self.types.push(Type { name: name.into(), definition });
        Ok(())
    }

    fn add_constant(&mut self, entry: &str, section: &str, column: usize) -> Parsed {
        let (c_type, list) = split(section, ']').map_err(|_| "expected `[type]` above this")?;
        let (entry, ours) = entry.strip_suffix(" ours").map_or((entry, false), |rest| (rest, true));
        let [name, mpich, standard] = words(entry)[..] else {
            return Err("expected a name and a value for each ABI".into());
        };
        if self.constants.iter().any(|constant| constant.name == name) {
            return Err(format!("{name} is listed twice"));
        }
        let value = match [mpich, standard][column] {
            "-" => return Ok(()),
            "variable" => Value::Variable { settable: false },
            "settable" => Value::Variable { settable: true },
            text if text.starts_with('"') => Value::Text(text.into()),
            other if other.starts_with("MPI_") => Value::Same(other.into()),
            function if function.starts_with("MPIR_") => Value::Function(function.into()),
            digits => Value::Number(number(digits)?),
        };
        let list = (!list.is_empty()).then(|| list.to_owned());
        self.constants.push(Constant {
            name: name.into(),
            c_type: c_type.into(),
            value,
            list,
            ours: ours || self.is_extension(name),
        });
        Ok(())
    }

    fn add_callback(&mut self, entry: &str) -> Parsed {
        let callback = self.function(entry)?;
        let name = callback.name.clone();
        self.kinds.push(Kind { c_type: name.clone(), name, passing: Passing::Callback });
        self.callbacks.push(callback);
        Ok(())
    }

    fn add_function(&mut self, entry: &str) -> Parsed {
        let function = self.function(entry)?;
        if self.functions.iter().any(|other| other.name == function.name) {
            return Err(format!("{} is listed twice", function.name));
        }
        self.functions.push(function);
        Ok(())
    }

    fn function(&self, entry: &str) -> Parsed<Function> {
        let (name, rest) = split(entry, '(')?;
        let (parameters, marks) = split(rest, ')')?;
        let ours = self.is_extension(name);
        let mut function = Function { name: name.into(), ours, ..Function::default() };
        for parameter in parameters.split_terminator(',').map(str::trim) {
            match parameter {
                "..." => function.variadic = true,
                _ => function.parameters.push(self.parameter(parameter)?),
            }
        }
        for length in function.parameters.iter().filter_map(|p| p.length.as_deref()) {
            let mut names = (function.parameters.iter().map(|p| &p.name))
                .chain(self.constants.iter().map(|constant| &constant.name));
            if !length.is_empty() && !names.any(|name| name == length) {
                return Err(format!("the length `{length}` is no parameter and no constant"));
            }
        }
        let mut marks = marks.split_whitespace();
        while let Some(mark) = marks.next() {
            let mut operand = || marks.next().ok_or(format!("expected a name after `{mark}`"));
            match mark {
                "anytime" => function.anytime = true,
                "ours" => function.ours = true,
                "removed" => function.removed = true,
                "by-form" => function.by_form = true,
                "=" => function.same_as = Some(operand()?.into()),
                "->" => {
                    function.returns = match operand()? {
                        "void" => Returns::Nothing,
                        kind => Returns::Value(self.kind(kind)?.c_type),
                    }
                }
                _ => return Err(format!("unknown mark `{mark}`")),
            }
        }
        Ok(function)
    }

    fn parameter(&self, text: &str) -> Parsed<Parameter> {
        let (head, kinds) = split(text, ':')?;
        let head = words(head);
        let (optional, head) =
            head.strip_prefix(&["optional"]).map_or((false, &*head), |h| (true, h));
        let (direction, name) = match *head {
            [name] => (Direction::In, name),
            ["mutable", name] => (Direction::Mutable, name),
            ["ref", name] => (Direction::Ref, name),
            ["out", name] => (Direction::Out, name),
            ["inout", name] => (Direction::Inout, name),
            _ => return Err(format!("expected a direction and a name in `{text}`")),
        };
        let (kinds, length) = match kinds.strip_suffix(']') {
            Some(array) => split(array, '[').map(|(kinds, length)| (kinds, Some(length.into())))?,
            None => (kinds, None),
        };
        let (kind, large) = match split(kinds, '|') {
            Ok((kind, large)) => (self.kind(kind)?, Some(self.kind(large)?)),
            Err(_) => (self.kind(kinds)?, None),
        };
        Ok(Parameter { name: name.into(), direction, optional, kind, large, length })
    }

    fn kind(&self, name: &str) -> Parsed<Kind> {
        let kind = self.kinds.iter().find(|kind| kind.name == name);
        kind.cloned().ok_or_else(|| format!("unknown kind `{name}`"))
    }
}

fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}

fn split(text: &str, at: char) -> Parsed<(&str, &str)> {
    let (left, right) =
        text.split_once(at).ok_or_else(|| format!("expected `{at}` in `{text}`"))?;
    Ok((left.trim(), right.trim()))
}

fn number(text: &str) -> Parsed<i64> {
    let parsed = text.strip_prefix("0x").map_or(text.parse(), |hex| i64::from_str_radix(hex, 16));
    parsed.map_err(|_| format!("`{text}` is not a number"))
}

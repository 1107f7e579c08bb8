use super::*;

fn parse(text: &'static str) -> Result<Table, String> {
    Table::parse(Abi::Mpich, DATA, &[Source { path: "test.txt", text }]).map_err(|e| e.to_string())
}

#[test]
fn layout_does_not_matter() {
    let text =
        "# Note\r\n\r\nMPI_A ( n : int | count , # why\r\n\r\n\tout a: aint [ n ] )  anytime\r\n";
    let table = parse(text).unwrap();
    let declarations: Vec<_> = table.forms().map(|f| crate::c::declaration(f, &f.name())).collect();
    assert_eq!(
        declarations,
        ["int MPI_A(int n, MPI_Aint *a)", "int MPI_A_c(MPI_Count n, MPI_Aint *a)"]
    );
    assert!(table.functions[0].anytime);
}

#[test]
fn mistakes_are_named_with_their_line() {
    for (text, message) in [
        ("MPI_A()\n\nMPI_B(a: itn)", "3: unknown kind `itn`"),
        ("MPI_A(a: int", "1: expected `)` in `a: int`"),
        ("MPI_A(up a: int)", "1: expected a direction and a name in `up a: int`"),
        ("MPI_A(a: int[n])", "1: the length `n` is no parameter and no constant"),
        ("MPI_A() done", "1: unknown mark `done`"),
        ("MPI_A() =", "1: expected a name after `=`"),
        ("MPI_A()\nMPI_A()", "2: MPI_A is listed twice"),
        (
            "MPI_A(a: int)\nMPI_B(a: aint) = MPI_A",
            "2: there is no MPI_A with the signature of MPI_B",
        ),
    ] {
        assert_eq!(parse(text).err(), Some(format!("spec/test.txt:{message}")));
    }
}

#[test]
fn an_implementation_can_be_told_its_form() {
    let exports = crate::rust::exports(&parse("MPI_A(n: int|count) by-form").unwrap());
    let bodies: Vec<_> = exports.lines().filter(|line| line.contains("api::a(")).collect();
    assert!(exports.contains(r#"CALLS: &[&str] = &["MPI_A", "MPI_A_c"]"#), "{exports}");
    assert!(bodies[0].contains("call(0,") && bodies[0].contains("i64, 0), false)"), "{exports}");
    assert!(bodies[1].contains("call(1,") && bodies[1].contains("i64, 0), true)"), "{exports}");
}

#[test]
fn every_chapter_is_embedded() {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/../../spec/functions");
    for file in std::fs::read_dir(directory).unwrap() {
        let path = file.unwrap().path();
        assert!(CHAPTERS.iter().any(|chapter| path.ends_with(chapter.path)), "{path:?}");
    }
}

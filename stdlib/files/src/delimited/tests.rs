//! Tables as people save them, each beside how it must read.

use sumac_runtime::Value;

use super::*;

fn load(bytes: &[u8], options: &Options) -> Result<(Value, Vec<String>)> {
    let mut input = Input::from_bytes(bytes.to_vec());
    let value = read(&mut input, options)?;
    Ok((value, input.warnings.iter().map(ToString::to_string).collect()))
}

fn spell(value: &Value) -> String {
    match value.as_table() {
        Some(table) => table
            .columns()
            .iter()
            .map(|(name, column)| format!("{name}={}", spell(column)))
            .collect::<Vec<_>>()
            .join(" "),
        None => match value.as_texts() {
            Some(texts) => format!("<{}>", texts.iter().map(|text| text.as_str()).collect::<Vec<_>>().join("/")),
            None => {
                let array = value.to_array().unwrap();
                let cells: Vec<String> = array.scalars().map(|scalar| scalar.to_string()).collect();
                let width = array.shape().get(1).copied().unwrap_or(cells.len()).max(1);
                cells.chunks(width).map(|row| row.join(",")).collect::<Vec<_>>().join(";")
            }
        },
    }
}

/// Each case is a file, what it reads as (or `error: ` and a part of the message), and a part of its one warning.
fn check(options: &Options, cases: &[(&str, &str, &str)]) {
    let mut failures = Vec::new();
    for (file, expected, warning) in cases {
        let (found, warnings) = match load(file.as_bytes(), options) {
            Ok((value, warnings)) => (spell(&value), warnings.join("\n")),
            Err(error) => (format!("error: {error}"), String::new()),
        };
        let is_right = expected.strip_prefix("error: ").map_or(found == *expected, |part| found.contains(part));
        if !is_right || !warnings.contains(warning) || warnings.is_empty() != warning.is_empty() {
            failures.push(format!("{file:?}\n   gave {found}  {warnings}\n  wants {expected}  {warning}"));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

fn csv() -> Options {
    Options { standard: Some(b','), ..Options::default() }
}

#[test]
fn a_valid_table_is_read_as_written() {
    check(
        &csv(),
        &[
            ("c,v\n\"1,2\",1.234\n\"3,4\",2.345\n", "c=1.2,3.4 v=1.234,2.345", ""),
            ("c,v\n\"1,2\",1.5\n\"3,4\",2.5\n", "c=1.2,3.4 v=1.5,2.5", "\"1,2\" in column \"c\" was read as one"),
            ("v,n\n1.234,1\n\"2,5\",2\n", "v=<1.234/2,5> n=1,2", "other decimal mark"),
            ("id,gt,depth\n1,0|1,30\n2,1|1,12\n", "id=1,2 gt=<0|1/1|1> depth=30,12", ""),
            ("id,a;b\n1,2;3\n4,5;6\n", "id=1,4 a;b=<2;3/5;6>", "would split it evenly too"),
            ("id,note\n1,\"one\ntwo\n\nthree\"\n3,x\n", "id=1,3 note=<one\ntwo\n\nthree/x>", ""),
            ("s,j,r\nA,n.d.,n.d.\nC,1,4\nD,2,3\n", "s=<A/C/D> j=<n.d./1/2> r=<n.d./4/3>", "line 2"),
            ("state,2022\nNorth,-29.2\nSouth,-14.6\n", "state=<North/South> 2022=-29.2,-14.6", "as the header"),
            ("state,2022\nNorth,29\nSouth,14\n", "state=<North/South> 2022=29,14", "as the header"),
            ("a,\nx,1\ny,2\n", "a=<x/y> column2=1,2", ""),
            (",a\nx,u\ny,v\n", "column1=<x/y> a=<u/v>", ""),
            ("box\n1 2 3\n4 5 6\n", "box=<1 2 3/4 5 6>", ""),
            ("gt\n0|1\n1|1\n", "gt=<0|1/1|1>", ""),
            ("time s\nrun 7\nrun 8\n", "time s=<run 7/run 8>", ""),
            ("\"a\",n\n\"1.10\",1\n\"2\",2\n", "a=<1.10/2> n=1,2", ""),
            ("\"a\",n\n\"1.10\",1\n2,2\n", "a=1.1,2.0 n=1,2", ""),
            ("\"a\",\"n\"\n\"1.10\",1\n", "a=1.1 n=1", ""),
            ("\"a b\",n\n\"1.10\",\"1\"\n", "a b=1.1 n=1", ""),
            ("a,n\n\"1.10\",1\n", "a=1.1 n=1", ""),
            ("\"a,b\",n\n\"1,234.5\",1\n", "a,b=1234.5 n=1", ""),
            ("zip,n\n02134,1\n90210,2\n", "zip=<02134/90210> n=1,2", ""),
            ("2024-01-01,1.5\n2024-01-02,2\n", "column1=<2024-01-01/2024-01-02> column2=1.5,2.0", ""),
            ("1,5;2,5\n3,5;4,25\n", "1.5,2.5;3.5,4.25", ""),
            ("A;1,5;x\nB;2,5;y\n", "column1=<A/B> column2=1.5,2.5 column3=<x/y>", "as data"),
            ("Run 4\np;q\n1;2\n", "p=1 q=2", ""),
            ("Run 4,,\r\n,,\r\np,q,r\r\n1,2,3\r\n,,\r\n", "p=1 q=2 r=3", ""),
            ("Staff,,\nMarch,,\np,q,r\nx,y,z\n", "p=<x> q=<y> r=<z>", ""),
            ("0,1,2\n0.5,1.0,2.5\n", "0=0.5 1=1.0 2=2.5", "as the header"),
            ("0,1\n0.5,0.9\n", "0.0,1.0;0.5,0.9", "as data"),
            ("1920,2000,2048\n1080,1200,1536\n", "1920,2000,2048;1080,1200,1536", "as data"),
            ("2020,2021,2022\n1.5,2,3\n", "2020=1.5 2021=2 2022=3", "as the header"),
            ("0,1,2\n3,4.5,5\n", "0.0,1.0,2.0;3.0,4.5,5.0", ""),
            ("Results,\na,b\n1,2\n", "a=1 b=2", ""),
            ("Results,,\n1,2,3\n4,5,6\n", "1,2,3;4,5,6", ""),
        ],
    );
}

#[test]
fn nothing_is_dropped_in_silence() {
    check(
        &csv(),
        &[
            ("p,q\n1,2\n,\n\n5,6\n,\n", "p=1.0,NaN,5.0 q=2.0,NaN,6.0", "line 3 is empty"),
            ("p,q\n,\n1,2\n", "p=1 q=2", "line 2, under the header"),
            ("p,q\nx,y\n\"\",\n", "p=<x/> q=<y/>", ""),
            ("x\n\"\"\n1\n\n3\n\n", "x=NaN,1.0,NaN,3.0", "line 4 is empty"),
            (",4,1\n,5,2\n", "NaN,4.0,1.0;NaN,5.0,2.0", ""),
            ("a,,b,\n1,,2,\n", "a=1 column2=NaN b=2 column4=NaN", ""),
            ("r,n\n#1,10\n# two,20\n```,30\n---,40\n# a note\n", "r=<#1/# two/```/---> n=10,20,30,40", ""),
            ("#1,10\n#2,20\n", "column1=<#1/#2> column2=10,20", "as data"),
            ("# x,y\n1,2\n3,4\n", "1,2;3,4", ""),
            ("# of runs,site\n1,a\n2,b\n", "# of runs=1,2 site=<a/b>", ""),
            ("# id,site\nx,a\ny,b\n", "# id=<x/y> site=<a/b>", ""),
            ("# by hand, in May\nid,site\nx,a\n", "id=<x> site=<a>", ""),
            ("#,pair\n1,5;2\n3,5;4\n", "#=1,3 pair=<5;2/5;4>", ""),
            ("n,v\nx,1\ny,2.54\n,\nTotal:,3.5\n", "n=<x/y> v=1.0,2.54", "line 5, \"Total:\", holds the sums"),
            ("year,v\n2020,1\n2021,2\nGrand total,3\n", "year=2020,2021 v=1,2", "was left out"),
            ("n,v\nx,1\ny,2\nTotal,4\n", "n=<x/y/Total> v=1,2,4", "is not the sum"),
            ("n,v\nShell,1\nBP,2\nTotal SE,3\n", "n=<Shell/BP/Total SE> v=1,2,3", "by chance"),
            ("n,v\nAspirin,0\nIbuprofen,0\nSoma,0\n", "n=<Aspirin/Ibuprofen/Soma> v=0,0,0", "by chance"),
            ("n,v\na,5\nTotal,5\n", "n=<a/Total> v=5,5", "by chance"),
            ("n,v\na,5\nb,0\nTotal,5\n", "n=<a/b/Total> v=5,0,5", "by chance"),
            ("n,v\na,12.25\nb,30.5\nTotal cost,42.75\n", "n=<a/b> v=12.25,30.5", "was left out"),
            ("n,v\nx,y\nsum,z\n", "n=<x/sum> v=<y/z>", ""),
        ],
    );
    check(&Options { totals: true, ..csv() }, &[("n,v\nx,1\nTotal,1\n", "n=<x/Total> v=1,1", "")]);
    check(&Options { header: Some(false), ..csv() }, &[("p,\nq,1.5\n", "column1=<p/q> column2=NaN,1.5", "")]);
}

#[test]
fn groups_of_digits_are_not_always_thousands() {
    check(
        &csv(),
        &[
            ("a,n\n192.168.100.200,1\n192.168.101.201,2\n", "a=<192.168.100.200/192.168.101.201> n=1,2", ""),
            ("a;n\n10.100.100.200;1\n10.0.0.1;2\n", "a=<10.100.100.200/10.0.0.1> n=1,2", ""),
            ("a\n10.100.100.200\n", "a=<10.100.100.200>", ""),
            ("a;n\n1.200.100.000;1\n1.234.567;2\n", "a=1200100000,1234567 n=1,2", ""),
            ("a;n\n1.200.100.000;1\n850.000;2\n", "a=<1.200.100.000/850.000> n=1,2", "may be a list"),
            ("a,n\n\"101,102,103\",1\n\"104,105\",2\n", "a=<101,102,103/104,105> n=1,2", "may be a list"),
            ("a,n\n\"101,102,103\",1\n\"4,104,105\",2\n", "a=101102103,4104105 n=1,2", ""),
            ("a,n\n+49 170 123,1\n612 345 078,2\n", "a=<+49 170 123/612 345 078> n=1,2", "may be a list"),
            ("a,n\n+49 170 123,1\n-1 234,2\n", "a=49170123,-1234 n=1,2", ""),
        ],
    );
    let marked = |decimal| Options { decimal: Some(decimal), ..csv() };
    check(&marked(Decimal::Point), &[("a,n\n\"101,102,103\",1\n", "a=101102103 n=1", "")]);
    check(&marked(Decimal::Comma), &[("a;n\n1.200.100.000;1\n", "a=1200100000 n=1", "")]);
}

#[test]
fn types_are_kept_or_refused() {
    let typed = |given| Options { types: [("a".to_owned(), given)].into(), ..csv() };
    check(&typed(Type::Text), &[("a,b\n1.50,2\n", "a=<1.50> b=2", ""), ("b\n1\n", "error: not a column", "")]);
    check(&typed(Type::Number(DType::U64)), &[("a\n18446744073709551615\n1\n", "error: line 2", "")]);
    check(
        &typed(Type::Number(DType::Bool)),
        &[("a\n0\n1\n", "a=false,true", ""), ("a\n2\n", "error: 2 cannot be read as bool", "")],
    );
    check(
        &typed(Type::Number(DType::I32)),
        &[
            ("a\n007\n2.0\n", "a=7,2", ""),
            ("a\n1\nNA\n", "error: line 3: \"NA\" in column \"a\" cannot be read as i32", ""),
            ("a\n1\nx\n", "error: line 3", ""),
            ("a\n1\n2.5\n", "error: row 1", ""),
            ("a\n3000000000\n", "error: row 0", ""),
        ],
    );
    check(&Options { every_type: Some(Type::Number(DType::F64)), ..csv() }, &[("01,2\n03,4\n", "1.0,2.0;3.0,4.0", "")]);
}

#[test]
fn delimiters_and_line_ends() {
    let files = [
        "a,b\n1,2.5\n3,4\n",
        "a;b\r\n1;2,5\r\n3;4",
        "a\tb\r1\t2.5\r3\t4\r",
        "a|b\n1|2.5\n3|4\n\x1a",
        "| a | b |\n|---|---|\n| 1 | 2.5 |\n| 3 | 4 |\n",
        "  a     b\n  1   2.5\n  3   4  # last\n",
        "a b\n1 2,5\n3 4\n",
        "a\t\tb\n1\t\t2.5\n3\t4\n",
        "a, b\n1, 2.5\n3, 4\n",
        "\"a\",\"b\"\n\"1\",\"2,5\"\n\"3\",\"4\"\n\"\",\"\"\n",
        "sep=;\na;b\n1;2.5\n3;4\n",
        "a,b,\n1,2.5,\n3,4,\n",
        "a,b\n1,2.5,\n3,4,\n",
        "a,b,\n1,2.5\n3,4\n",
        ",a,b\n,1,2.5\n,3,4\n,,\n",
        "\u{feff}a,b\r\r\n1,2.5\r\r\n3,4\r\r\n",
    ];
    check(&Options::default(), &files.map(|file| (file, "a=1,3 b=2.5,4.0", "")));
}

#[test]
fn titles_and_comments() {
    let files = [
        "Lab report\n\na,b\n1,2.5\n3,4\n",
        "Lab report\na b\n1 2.5\n3 4\n",
        "Lab report,\n,\na,b\n1,2.5\n3,4\n",
        "Report, March, draft\na,b\n1,2.5\n3,4\n",
        "2024\na,b\n1,2.5\n3,4\n",
        "# one \"quote\n# x,y\na,b\n1,2.5\n#2\n\n3,4\n# end",
        "% made by a program, at noon\na  b\n-----  -----\n1  2.5\n3  4\n",
    ];
    check(&Options::default(), &files.map(|file| (file, "a=1,3 b=2.5,4.0", "")));
    check(
        &Options::default(),
        &[
            ("Results of run 5\n1 2\n3 4\n", "1,2;3,4", ""),
            ("Results of the run\n1,2\n3,4\n", "1,2;3,4", ""),
            ("Results\n\n1,2\n3,4\n", "1,2;3,4", ""),
            ("# x y\n1 2\n3 4\n", "1,2;3,4", ""),
            ("% results\n// final\n1 2\n3 4\n", "1,2;3,4", ""),
            ("\"a\" \"b\"\n\"1\" 1.5 2\n\"2\" 3.5 4\n", "column1=1,2 a=1.5,3.5 b=2,4", ""),
            ("\"a\",\"b\"\n\"x\",1,2\n\"y\",3,4\n", "column1=<x/y> a=1,3 b=2,4", ""),
            ("Time (s)   Mass (g)\n1   2\n3   4\n", "Time (s)=1,3 Mass (g)=2,4", ""),
            ("t,v\ns,m/s\n1,2\n3,4\n", "t=1,3 v=2,4", "line 2 was taken for the units"),
            ("t,v\n-,-\n1,2\n3,4\n", "t=<-/1/3> v=<-/2/4>", "line 2: \"-\""),
            ("Operator:;Bob\nRate;100\n\na;b\n1;2,5\n3;4\n", "a=1,3 b=2.5,4.0", "line 2 has several cells"),
            ("Details,,Values\nn,t,v\nx,1,2\n", "n=<x> t=1 v=2", "line 1 has several cells"),
            ("n,t,v,ok\n,s,-,\nx,1,2,true\n", "n=<x> t=1 v=2 ok=true", "line 2 was taken for the units"),
            ("n,v\nA,-\nB,1\nC,2\n", "n=<A/B/C> v=<-/1/2>", "line 2: \"-\""),
            ("x,y\n1,oops\nfoo,bar\n2,3\n4,5\n", "x=<1/foo/2/4> y=<oops/bar/3/5>", "line 3"),
            ("1.5,2,(3)\n4,5,6\n", "column1=1.5,4.0 column2=2,5 column3=<(3)/6>", "line 1"),
            ("Lab report\n\"\"\nx\n1\n2\n", "x=1,2", ""),
            ("```csv\nx,y\n1,2\n```\n", "x=1 y=2", ""),
            ("#,v\n1,2\n2,3\n", "#=1,2 v=2,3", ""),
            ("c,v\n#ff0000,1\n#00ff00,2\n", "c=<#ff0000/#00ff00> v=1,2", ""),
        ],
    );
}

#[test]
fn single_columns() {
    check(
        &csv(),
        &[
            ("1\n2\n3\n", "1,2,3", ""),
            ("7", "7", ""),
            ("1,2,3", "1,2,3", ""),
            ("1,5\n2,5\n", "1,5;2,5", ""),
            ("x\n1,5\n2,25\n", "x=1.5,2.25", ""),
            ("x\n1\n2\n3,4\n5\n", "x=1.0,2.0,3.4,5.0", "line 4"),
            ("unit price\n1.5\n2\n", "unit price=1.5,2.0", ""),
            ("My long title\n\nx\n1\n2\n", "x=1,2", ""),
            ("first name\n\nann\nbo\n", "first name=<ann/bo>", ""),
            ("name\nAnn Lee\nBo Ek\n", "name=<Ann Lee/Bo Ek>", ""),
            ("name\nRun 1\nRun 2\n", "name=<Run 1/Run 2>", ""),
            ("name\nann\nbo\nek, jo\n", "name=<ann/bo/ek, jo>", ""),
            ("x\n1\n\"\"\n3\n", "x=1.0,NaN,3.0", ""),
            ("x\n1\nabout 2\n3\n", "x=<1/about 2/3>", "line 3"),
            ("x\n1\n#N/A\n3\n", "x=1.0,NaN,3.0", ""),
        ],
    );
}

#[test]
fn headers() {
    check(
        &Options::default(),
        &[
            ("a,b\n", "a= b=", ""),
            ("a,b\nx,y\n", "a=<x> b=<y>", ""),
            ("a,a,\n1,2,3\n", "a=1 a_2=2 column3=3", "repeats"),
            (",0,1\n0,.5,.25\n1,.5,.75\n", "column1=0,1 0=0.5,0.5 1=0.25,0.75", ""),
            ("land,2019,2020\nx,1,2\ny,3,4\n", "land=<x/y> 2019=1,3 2020=2,4", "as the header"),
            ("nm,10,25\n400,.5,.25\n500,.5,.75\n", "nm=400,500 10=0.5,0.5 25=0.25,0.75", "line 1"),
            ("x,1\ny,2\n", "column1=<x/y> column2=1,2", "as data"),
            ("\"1\",\"2\"\n3,4\n", "1=3 2=4", ""),
            ("first name,v\nAl B,1\nCy D,2\n", "first name=<Al B/Cy D> v=1,2", ""),
            ("n\tv\nA 1\t2\nB 2\t3\n", "n=<A 1/B 2> v=2,3", ""),
        ],
    );
    let header = |header| Options { header: Some(header), ..Options::default() };
    check(&header(true), &[("1,2\n3,4\n", "1=3 2=4", ""), ("# x y\n1 2\n3 4\n", "x=1,3 y=2,4", "")]);
    check(&header(false), &[("a,b\nx,y\n", "column1=<a/x> column2=<b/y>", ""), ("ann\nbo\n", "<ann/bo>", "")]);
    check(
        &Options { skip: 2, ..Options::default() },
        &[("\"9\n9,9,9\n1,2\n", "1,2", ""), ("1\n", "error: no rows", "")],
    );
}

#[test]
fn cells() {
    check(
        &Options::default(),
        &[
            ("a,b\n1,NA\n,null\n#N/A,2\n", "a=1.0,NaN,NaN b=NaN,NaN,2.0", ""),
            ("a,b\nTrue,true\nFALSE,\n", "a=true,false b=1.0,NaN", ""),
            ("a,b\n1,\n2,\n", "a=1,2 b=NaN,NaN", ""),
            ("1,,3\n4,,6\n", "1.0,NaN,3.0;4.0,NaN,6.0", ""),
            ("1,2,\n4,5,6\n", "1.0,2.0,NaN;4.0,5.0,6.0", ""),
            ("n,v\nNA,1\nDE,2\n", "n=<NA/DE> v=1,2", ""),
            ("n,v\n\"a \"\"b\"\",\r\nc\",1\n5\" disk,2\n", "n=<a \"b\",\nc/5\" disk> v=1,2", ""),
            ("n,v\na,oops\nb,1\nc,2\n", "n=<a/b/c> v=<oops/1/2>", "line 2: \"oops\""),
            ("x,y\n1,oops\n2,3\n4,5\n", "x=1,2,4 y=<oops/3/5>", "line 2: \"oops\""),
            ("x,y\n1,2\n3,oops\n", "x=1,3 y=<2/oops>", "line 3: \"oops\""),
            ("a,b\n1,#DIV/0!\n2,3\n", "a=1,2 b=NaN,3.0", "spreadsheet error"),
            ("id\n9007199254740993\n1\n", "id=9007199254740993,1", ""),
            ("id\n9007199254740993\nNA\n", "id=9007199254740992.0,NaN", "rounded"),
            ("a,b\n1,\"1,234.5\"\n2,\"2,000\"\n", "a=1,2 b=1234.5,2000.0", ""),
            ("a;b\n1.234;2,5\n12;3\n", "a=1.234,12.0 b=2.5,3.0", "decimal point"),
            ("a,b\n1.234,2.345\n", "a=1.234 b=2.345", ""),
            ("a,b\n\"1,234\",1\n", "a=1234 b=1", "thousands mark"),
            ("a;b\n1,234;1\n", "a=1.234 b=1", "decimal comma"),
            ("a;b\n1.234;1\n", "a=1.234 b=1", "decimal point"),
            ("a;b\n1.5;1\n2,5;1\n3.5;1\n", "a=<1.5/2,5/3.5> b=1,1,1", "line 3"),
        ],
    );
    let comma = Options { decimal: Some(Decimal::Comma), ..Options::default() };
    check(&comma, &[("1,5\n2,5\n", "1.5,2.5", ""), ("a;b\n1.234;1,234\n", "a=1234 b=1.234", "")]);
}

#[test]
fn faults_name_their_line() {
    check(
        &Options::default(),
        &[
            ("", "error: no rows", ""),
            ("p,q\n1,2\n3\n4,5\n", "error: line 3 has 1 cell,", ""),
            ("p,q\n1,2,3\n", "error: line 2 has 3 cells", ""),
            ("p,q\n1,2\n3,4,5\n6,7,8\n9,9,9\n", "error: line 3 has 3 cells", ""),
            ("p,q,r\n1,2\n3,4\n", "error: line 2 has 2 cells", ""),
            ("n,v\na,1\nb,2,3,4,5\n", "error: line 3 has 5 cells", ""),
            ("1,2\n3,4\n5\n", "error: line 3 has 1 cell", ""),
            ("1 2\n3 4 5\n6 7 8\n", "error: line 2 has 3 cells", ""),
            ("1 2 3\n4\n5\n6\n", "error: line 2 has 1 cell", ""),
            ("n,v\n\"a\nb\",1\nc,2,3\nd,4\n", "error: line 4 has 3 cells", ""),
            ("n,v\na,1\n\"b,2\nc,3\n", "error: line 3 opens a quote", ""),
            ("\"a,b\n1,2\n", "error: line 1 opens a quote", ""),
        ],
    );
}

#[test]
fn late_cells_change_the_reading() {
    let rows = |row: &str| row.repeat(60_000);
    let (table, warnings) =
        load(format!("a,b\n{}2.5,late\n", rows("1,1.50\r\n")).as_bytes(), &Options::default()).unwrap();
    let table = table.as_table().unwrap();
    assert_eq!(table.column("a").unwrap().dtype(), Some(sumac_array::DType::F64));
    assert_eq!(table.column("b").unwrap().as_texts().unwrap()[0].as_str(), "1.50");
    assert!(warnings[0].starts_with("line 60002: \"late\""), "{warnings:?}");

    // Blocks are cut inside the quoted cells, where the lines look like rows.
    let file = [format!("a;b\n{}", rows("1.234;\"x\n1;2\n3;y\"\n")).as_bytes(), b"2,5;Gr\xf6\xdfe\n"].concat();
    let (table, warnings) = load(&file, &Options::default()).unwrap();
    let table = table.as_table().unwrap();
    assert_eq!(table.column("a").unwrap().to_array().unwrap().get(&[0]), Some(1234.0.into()));
    assert_eq!(table.column("b").unwrap().as_texts().unwrap()[60_000].as_str(), "Größe");
    assert_eq!((table.rows(), warnings.len()), (60_001, 0));
}

#[test]
fn any_bytes_give_a_table_or_an_error() {
    let pieces = [
        "1", "23", "456", ",", ",", ";", "\t", " ", "|", "\n", "\n", "\r", "\"", "#", ".", "-", "---", "a", "NA", "é",
        "true", "sep=", ":", "Total", "07", "```", "\x1a",
    ];
    let mut state = 1u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound
    };
    for _ in 0..20_000 {
        let file: String = (0..below(24)).map(|_| pieces[below(pieces.len())]).collect();
        let header = [None, None, Some(true), Some(false)][below(4)];
        let standard = [None, Some(b','), Some(b'\t')][below(3)];
        let options = Options { header, standard, skip: below(6) / 5, ..Options::default() };
        match std::panic::catch_unwind(|| load(file.as_bytes(), &options).map(|(value, _)| value.count().unwrap()).ok())
        {
            Ok(rows) => assert!(rows.unwrap_or(0) <= file.len(), "{file:?}"),
            Err(_) => panic!("{file:?} with header={header:?}"),
        }
    }
}

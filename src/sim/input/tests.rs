//! Every form of export reads like the clean file, and every fault names its line and remedy.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// 2026-01-31T18:00:00Z.
const T: f64 = 1_769_882_400.0;
const CLEAN: [(f64, f64); 3] = [(T, 10.5), (T + 60.0, 1200.0), (T + 120.0, 30.0)];

fn with(bytes: impl AsRef<[u8]>, choices: &Choices) -> Result<Vec<(f64, f64)>, String> {
    let (trace, _) = read(bytes.as_ref(), choices).map_err(|error| error.to_string())?;
    Ok(trace.points.iter().map(|point| (point.seconds, point.value)).collect())
}

fn points(bytes: impl AsRef<[u8]>) -> Result<Vec<(f64, f64)>, String> {
    with(bytes, &Choices::default())
}

fn column(name: &str) -> Choices {
    Choices { column: Some(name.to_owned()), ..Choices::default() }
}

/// Fills `@0`, `@1` and `@2` with the three times.
fn timed(text: &str) -> String {
    (0..3).fold(text.to_owned(), |text, n| {
        text.replace(&format!("@{n}"), &format!("2026-01-31 18:0{n}:00"))
    })
}

#[test]
fn tables_read_alike_however_they_are_laid_out() {
    for text in [
        "time,value\n@0,10.5\n@1,1200\n@2,30\n",
        "@0,10.5\n@1,1200\n@2,30",
        "\u{feff}sep=;\r\n\"Time\";\"pods\"\r\n@0;10,5\r\n@1;1.200\r\n@2;30\r\n",
        "time\tvalue\r@0\t10,5\r@1\t1\u{a0}200\r@2\t30\r",
        "Players, week 5\nExported,2026-02-01\n,,\ntime,value,\n@0,10.5,\n\n,,\n@1,\"1,200\",\n@2,30,\nTotal,1240.5,\n",
        "# from the dashboard\ntime,value\n@2,30\n@1,1.2E+03\ntime,value\n@0,10.5\n@0,10.5\n",
        "value,time,note\n10.5,@0,\n1200,@1,launch\n30,@2,\n",
        ",time,value\n0,@0,10.5\n1,@1,1200\n2,@2,30\n",
        "Time,{job=\"api\"}\n@0,10.5 req/s\n@1,1.20K req/s\n@2,30 req/s\n",
        "Series;Time;Value\napi;@0;10.5\napi;@1;1200\napi;@2;30\n",
        "Date,Time,Value\n31/01/2026,18:00,10.5\n31/01/2026,18:01,1200\n31/01/2026,18:02,30\n",
        "time,value\n2026-01-31 17:59:00,\n@0,10.5\n2026-01-31 18:00:30,null\n@1,1200\n@2,30\n",
        r#"{"status":"success","data":{"resultType":"matrix","result":[{"metric":{},
            "values":[[1769882400,"10.5"],[1769882430,"NaN"],[1769882460,"1200"],[1769882520,"30"]]}]}}"#,
        "time,value\n@0,10.5\n2026-01-31 18:00:30,#N/A\n@1,1200\n@2,30\n",
        "Id,m1\nStatusCode,Complete\nMessages,\nFull label,Players\nLabel,Players\n@0,10.5\n@1,1200\n@2,30\n",
        r#"{"MetricDataResults":[
            {"Id":"m1","Label":"Players","Timestamps":["2026-01-31T19:02:00+01:00"],"Values":[30.0],"StatusCode":"PartialData"},
            {"Id":"m1","Label":"Players","Timestamps":["@1Z",1769882400],"Values":[1200.0,10.5],"StatusCode":"Complete"}],
            "Messages":[]}"#,
        r#"[{"values":[[1769882400.0,"10.5"],[1769882460,"1.2e3"],[1769882520,"30"]]}]"#,
    ] {
        assert_eq!(points(timed(text)), Ok(CLEAN.to_vec()), "{text}");
    }
}

#[test]
fn any_usual_encoding_is_read() {
    let text = timed("Zeit;Spieler ä\n@0;10,5\n@1;1200\n@2;30\n");
    let marked = format!("\u{feff}{text}");
    for bytes in [
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ] {
        let (trace, _) = read(&bytes[..], &Choices::default()).unwrap();
        assert_eq!((trace.name.as_deref(), trace.points.len()), (Some("Spieler ä"), 3));
    }
}

#[test]
fn times_read_alike_however_they_are_written() {
    for (first, second) in [
        ("2026-01-31T18:00:00Z", "2026-01-31T19:01:00.000+01:00"),
        ("2026-01-31 18:00:00 UTC", "2026-01-31 13:01:00 -0500"),
        ("2026-01-31 10:00:00 PST", "1/31/2026 7:01 PM CET"),
        ("2026-01-31 23:30:00 +0530 IST", "2026-01-31T19:01:00[Europe/Berlin]"),
        ("2026/01/31 18:00", "2026/1/31 18:01"),
        ("1/31/2026 6:00:00 PM", "1/31/26 6:01\u{202f}pm"),
        ("31.01.2026, 18:00:00", "31-Jan-2026 18:01"),
        ("Jan 31, 2026 @ 18:00:00.000", "Sat, 31 January 2026 18:01:00 GMT"),
        ("1769882400", "1769882460.0"),
        ("1769882400000", "1.76988246E+12"),
        ("1769882400000000000", "1769882460000000"),
        ("46053.75", "46053.750694"),
    ] {
        let read = points(format!("time;value\n{first};1\n{second};2\n"));
        assert_eq!(read, Ok(vec![(T, 1.0), (T + 60.0, 2.0)]), "{first}");
    }
    assert_eq!(points("seconds,pods\n0,1\n90,2"), Ok(vec![(0.0, 1.0), (90.0, 2.0)]));
    assert_eq!(points("pods,minute\n1,0\n2,90"), Ok(vec![(0.0, 1.0), (5400.0, 2.0)]));
}

#[test]
fn daylight_saving_neither_invents_an_hour_nor_reorders_rows() {
    let zone = TimeZone::get("America/Los_Angeles").unwrap();
    let given = Choices { time_zone: Some(zone.clone()), ..Choices::default() };
    for (start, what) in [("2026-03-08T07:00:00Z", "skips"), ("2026-11-01T06:00:00Z", "steps back")]
    {
        for step in [300, 3600] {
            let start = start.parse::<jiff::Timestamp>().unwrap().as_second();
            let times = Vec::from_iter((start..start + 6 * 3600).step_by(step));
            let want = Vec::from_iter(times.iter().map(|at| (*at as f64, (at - start) as f64)));
            let rows = |format: &str| {
                let local =
                    |at| jiff::Timestamp::from_second(at).unwrap().to_zoned_datetime(zone.clone());
                Vec::from_iter(
                    times
                        .iter()
                        .map(|at| format!("{},{}\n", local(*at).strftime(format), at - start)),
                )
            };
            assert_eq!(points(rows("%F %T %Z").concat()).as_ref(), Ok(&want));
            let mut bare = rows("%F %T");
            for _ in ["oldest first", "newest first"] {
                assert_eq!(with(bare.concat(), &given).as_ref(), Ok(&want));
                let error = points(bare.concat()).unwrap_err();
                assert!(error.contains(what) && error.contains("--time-zone"), "{error}");
                bare.reverse();
            }
        }
    }
    let outage = "@0,1\n@1,1\n@2,1\n2026-01-31 19:03:00,1";
    assert_eq!(points(timed(outage)).unwrap().len(), 4);
}

#[test]
fn one_row_or_a_flag_settles_the_order_of_dates() {
    let days = |read: Result<Vec<(f64, f64)>, _>| {
        read.map(|points| (points[1].0 - points[0].0) / 86_400.0)
    };
    assert_eq!(days(points("12/01/2026,1\n13/01/2026,1")), Ok(1.0));
    assert_eq!(days(points("01/12/2026,1\n01/13/2026,1")), Ok(1.0));
    for (order, apart) in [(DateOrder::Dmy, 1.0), (DateOrder::Mdy, 31.0)] {
        let choices = Choices { date_order: Some(order), ..Choices::default() };
        assert_eq!(days(with("01/02/2026,1\n02/02/2026,1", &choices)), Ok(apart));
    }
}

#[test]
fn a_column_settles_its_decimal_mark() {
    let last = |text: &str| points(timed(text)).map(|points| points[1].1);
    assert_eq!(last("@0,1.125\n@1,2.375"), Ok(2.375));
    assert_eq!(last("@0;1,125\n@1;2,375"), Ok(2.375));
    assert_eq!(last("@0,0\n@1,30.600"), Ok(30.6));
    let (_, notes) = read(timed("@0;3,001\n@1;3,060").as_bytes(), &Choices::default()).unwrap();
    assert!(notes[0].starts_with("'3,001' is read as a fraction"), "{notes:?}");
    assert_eq!(last("@0;987\n@1;2,370"), Ok(2370.0));
    assert_eq!(last("@0;1.234.567\n@1;2.375"), Ok(2375.0));
    let comma = Choices { decimal: Some(Decimal::Comma), ..Choices::default() };
    assert_eq!(with(timed("@0;1.125\n@1;2.375"), &comma).unwrap()[1].1, 2375.0);
}

#[test]
fn one_of_several_series_is_chosen_by_name_or_number() {
    let wide = timed("time,arena,lobby\n@0,1,3\n@1,2,4\n");
    let long = timed("Series;Time;Value\narena;@0;1\narena;@1;2\nlobby;@0;3\nlobby;@1;4\n");
    let json = r#"{"data":{"result":[
        {"metric":{"name":"lobby-2"},"values":[[1769882400,"1"],[1769882460,"2"]]},
        {"metric":{"name":"lobby"},"values":[[1769882400,"3"],[1769882460,"4"]]}]}}"#;
    for text in [&wide, &long, json] {
        for name in ["lobby", "2"] {
            assert_eq!(with(text, &column(name)), Ok(vec![(T, 3.0), (T + 60.0, 4.0)]), "{text}");
        }
        assert!(points(text).unwrap_err().contains("choose one with --column"), "{text}");
        assert!(with(text, &column("hall")).unwrap_err().contains("'hall' is not one of"));
    }
}

#[test]
fn a_row_of_units_is_not_the_header() {
    let text = timed("time,arena,lobby\n,pods,pods\n@0,1,3\n@1,2,4\n");
    assert_eq!(with(text, &column("lobby")), Ok(vec![(T, 3.0), (T + 60.0, 4.0)]));
}

#[test]
fn what_is_passed_over_is_noted() {
    let text = timed("time,value\n@0,1\n@1,\n@2,3\n@2,4\nSum,8\n");
    let (trace, notes) = read(text.as_bytes(), &Choices::default()).unwrap();
    assert_eq!(trace.points.iter().map(|point| point.value).collect::<Vec<_>>(), [1.0, 4.0]);
    assert_eq!(notes.len(), 3, "{notes:?}");
}

#[test]
fn a_fault_names_its_line_and_the_remedy() {
    for (text, start, remedy) in [
        ("", "line 1: the file is empty", "export"),
        ("time,value\n", "line 1: the file ends", "export"),
        ("time,value\n@0,1\n", "line 2: a trace needs", "longer"),
        (
            "time,value\n01/02/2026 10:00,1\n01/02/2026 10:01,2",
            "line 2: the date '01/02/2026 10:00' is ambiguous",
            "--date-order",
        ),
        ("13/01/2026,1\n01/14/2026,2", "line 2: the date has another order", "alike"),
        (
            "Title\ntime,a,b\n@0,1,2\n@1,1,2",
            "line 2: there are several value columns (1 'a', 2 'b')",
            "--column",
        ),
        ("time,value\n@0,1\n\n\n@1,-5\n@2,1", "line 5: -5 is negative", "correct"),
        ("time,value\r\n@0,1\r\n@1,lots\r\n@2,1", "line 3: 'lots' is not a number", "correct"),
        ("@0,lots\n@1,1\n@2,1", "line 1: 'lots' is not a number", "correct"),
        ("time,value\n@0,12O\n@1,1\n@2,1", "line 2: '12O' is not a number", "correct"),
        ("time,value\n@0,1\n@1,inf\n@2,1e999", "line 3: 'inf' is not a number", "correct"),
        (
            "time,value\n@0,a\n@1,b",
            "line 2: '2026-01-31 18:00:00,a' is not a time and a number",
            "write rows",
        ),
        ("time,value\n@0,1\nsoon,2\n@2,1", "line 3: 'soon' is not a time", "write it"),
        (
            "time,value\n2026-02-30 10:00,1\n@1,2\n@2,1",
            "line 2: '2026-02-30 10:00' is not a time",
            "write it",
        ),
        ("time,value\n@0,1\n@1,2\n2026-0", "line 4: '2026-0' is not a time", "write it"),
        ("time,value\n@0,1\n@1,2,5", "line 3: the row has more cells", "quotes"),
        ("@0,\"1,234\"\n@1,\"2,345\"", "line 1: '1,234' is ambiguous", "--decimal"),
        (
            "@0,1\n@1,1\n2062-01-31 18:00:00,1",
            "line 3: this is 13149 days from line 1",
            "export less",
        ),
        ("@0,1\n2062-01-31 18:00:00,1\n@1,1", "line 2: this is 13149 days from line 1", "less"),
        ("time,min,max\n@0,1,2\n@1,1,2", "line 1: there are several value columns", "--column"),
        ("time,,b\n@0,1,2\n@1,1,2", "line 1: there are several value columns", "--column"),
        ("time,a,b\n@0,1,x\n@1,1,2", "line 1: there are several value columns", "--column"),
        ("t,v\n@0 IST,1\n@1 IST,2", "line 2: the zone of '2026-01-31 18:00:00 IST'", "--time-zone"),
        ("t,v\n@0 PST,1\n@1,2", "line 3: some times have a zone", "alike"),
        (
            "t,v\n1.76990E+12,1\n1.76991E+12,2",
            "line 2: the time '1.76990E+12' was rounded",
            "export",
        ),
        ("t,v\n20260131,1\n20260201,2", "line 2: the time '20260131' may be a date", "write it"),
        ("t,v\n@0,1\n@0,2\n@1,3\n@1,4", "line 3: most times are repeated", "in full"),
        ("t\tv\n@0\t1.200\n@1\t1.350", "line 2: '1.200' is ambiguous", "--decimal"),
        ("PK\u{3}\u{4}\0\0x", "line 1: this is not text", "CSV"),
        (
            "{\"data\":{\"result\":[{\"values\":[\n[1,\"1\"],\n[2,\"-1\"]]}]}}",
            "line 3: -1 is negative",
            "correct",
        ),
        (
            "{\"data\":\n{\"result\":[{\"value\":[1,\"1\"]}]}}",
            "line 2: this JSON is no range",
            "query_range",
        ),
        (r#"{"data":{"result":[]}}"#, "line 1: the query matched no series", "labels"),
        (
            r#"{"status":"error","error":"too many points"}"#,
            "line 1: Prometheus refused the query: 'too many",
            "mend",
        ),
    ] {
        let error = points(timed(text)).unwrap_err();
        assert!(error.starts_with(start) && error.contains(remedy), "{text}: {error}");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let endless = read(std::io::repeat(b'1'), &Choices::default()).unwrap_err();
    assert!(endless.to_string().contains("at most 128 MiB"));
    assert!(points("1,1\n".repeat(MOST_ROWS + 1)).unwrap_err().contains("at most 2500000 rows"));
    assert!(points(",".repeat(2 << 20)).unwrap_err().contains("at most 1 MiB"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_is_refused_or_read_as_demand(
        damage in prop::collection::vec((0..70usize, "[-0-9eK,;.:/\"\n é]{0,6}"), 1..4),
    ) {
        let mut text = timed("time,value\n@0,10.5\n@1,1200\n@2,30\n").into_bytes();
        for (at, insert) in damage {
            text.splice(at..=at, insert.bytes());
        }
        let points = points(text).unwrap_or_default();
        prop_assert!(points.is_sorted_by(|a, b| a.0 < b.0));
        prop_assert!(points.iter().all(|(at, value)| at.is_finite() && value.is_finite() && *value >= 0.0));
    }
}

#[test]
fn series_that_take_turns_are_not_read_as_one() {
    let rows = (0..8)
        .map(|n| format!("{},{},{}\n", T + 30.0 * f64::from(n), ["a", "b"][n as usize % 2], n % 2));
    let text = "time,pod,value\n".to_owned() + &rows.collect::<String>();
    assert!(points(&text).unwrap_err().contains("several series"));
    assert_eq!(with(&text, &column("b")).map(|it| it.len()), Ok(4));
    assert_eq!(with(&text, &column("value")).map(|it| it.len()), Ok(8));
}

#[test]
fn a_long_hole_is_noted_and_a_short_year_in_front_is_refused() {
    let text = timed("@0,1\n@1,2\n@2,3\n2026-02-01 18:02:00,4");
    let (_, notes) = read(text.as_bytes(), &Choices::default()).unwrap();
    assert!(notes[0].starts_with("no row for 24.0 hours before line 4"), "{notes:?}");
    let error = points("26-01-05 23:58,1\n26-01-05 23:59,1\n26-01-06 00:00,1").unwrap_err();
    assert!(error.contains("a year of two digits"), "{error}");
}

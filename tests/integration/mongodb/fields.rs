//! Fields and types that vary from document to document, and nested ones.

use concord_error::ErrorKind;
use mongodb::bson::{Bson, Document, Regex, Timestamp, doc};

use super::{Mongo, decimal};
use crate::support::{Database, Kind, assert_contains};

/// Five thousand alike, but for what the one in the middle has.
async fn with_a_rarity(rarity: Document) -> Mongo {
    let mongo = Mongo::with((0..5000).map(|id| doc! { "_id": id, "n": id, "o": { "a": 1 } })).await;
    mongo.set("t", 2500, rarity).await;
    mongo
}

#[tokio::test]
async fn a_field_that_one_document_has_is_a_column() {
    let mongo = with_a_rarity(doc! { "rare": "x", "o.b": true, "n": 0.5 }).await;
    let concord = mongo.concord("").await;
    assert_eq!(
        concord.lines("SELECT * FROM m.t WHERE _id IN (2499, 2500) ORDER BY 1").await,
        [r#"2499|2499.0|{"a": 1}|NULL|1|NULL"#, r#"2500|0.5|{"a": 1, "b": true}|x|1|true"#]
    );
    mongo.insert("copy", (0..5000).map(|id| doc! { "_id": id })).await;
    let check = "SELECT * FROM reconcile_content('m.t', 'm.copy', ignore_columns => 'n, o')";
    let row = concord.row(check).await;
    assert_eq!(&row["status"], "fail");
    assert_contains(&row.joined(), &["\"rare\""]);
}

#[tokio::test]
async fn what_a_sample_did_not_show_is_an_error_that_names_the_document() {
    for (rarity, query, part) in [
        (doc! { "rare": 1 }, "SELECT n FROM m.t", "field \"rare\" had not been seen"),
        (doc! { "o.b": 1 }, "SELECT \"o.a\" FROM m.t", "field \"o.b\" had not been seen"),
        (doc! { "n": "7" }, "SELECT count(*) FROM m.t WHERE n < 9", "\"n\" holds string"),
    ] {
        let mongo = with_a_rarity(rarity).await;
        let error = mongo.concord("sample_size = 10").await.error(query).await;
        assert_eq!(error.kind, ErrorKind::InvalidData);
        assert_contains(&error.message, &["document with _id 2500", part]);
        assert_contains(&error.hint.unwrap(), &["sample_size = 'all'"]);
        mongo.concord("sample_size = 'all'").await.execute(query).await;
    }
}

#[tokio::test]
async fn mixed_types_take_the_type_that_holds_them_all() {
    let pattern = Regex { pattern: "a+".try_into().unwrap(), options: "i".try_into().unwrap() };
    let mongo = Mongo::with([
        doc! { "_id": 1, "n": 9_007_199_254_740_993_i64, "s": 7, "j": "7", "odd": pattern, "a.b": 1 },
        doc! { "_id": 2, "n": 0.1, "s": "007", "j": [7], "odd": Timestamp { time: 5, increment: 6 } },
        doc! { "_id": 3, "n": decimal("1E-20"), "s": true, "j": 7, "a": { "b": 2 }, "none": Bson::Null },
    ])
    .await;
    let query = r#"SELECT n = 9007199254740993, n * 1 > 0, s, j, odd, "a.b", "a.b (nested)", none
                   FROM m.t ORDER BY _id"#;
    assert_eq!(
        mongo.concord("").await.lines(query).await,
        [
            r#"true|true|7|"7"|/a+/i|1|NULL|NULL"#,
            "false|true|007|[7]|Timestamp(5, 6)|NULL|NULL|NULL",
            "false|true|true|7|NULL|NULL|2|NULL",
        ]
    );
}

#[tokio::test]
async fn a_path_unfolds_its_document_and_no_member_goes_unseen() {
    let pg = Database::with(
        Kind::Postgres,
        r#"CREATE TABLE flat AS SELECT * FROM (VALUES (1, 'Oslo', 59), (2, 'Bern', 47)) v (id, city, lat);
           CREATE TABLE whole AS SELECT 1 AS id, '{"geo": {"lat": 59}, "zip": "0150", "city": "Oslo"}'::jsonb AS address"#,
    )
    .await;
    let mongo = Mongo::with([
        doc! { "_id": 1, "address": { "city": "Oslo", "zip": "0150", "geo": { "lat": 59 } } },
        doc! { "_id": 2, "address": { "city": "Bonn", "zip": "53111", "geo": { "lat": 47 } } },
    ])
    .await;
    let concord = mongo.concord("").await;
    concord.add_source("pg", &pg).await;
    let content = async |arguments: &str| {
        concord.row(&format!("SELECT * FROM reconcile_content({arguments})")).await
    };

    let into =
        content("'pg.flat', 'm.t', mapping => ['city = address.city', 'lat = address.geo.lat']")
            .await;
    assert_eq!(into.counts(), (0, 0, 1));
    assert_contains(&into["notes"], &["target only: \"address.zip\""]);
    let from = "'m.t', 'pg.flat', mapping => ['address.city = city', 'address.geo.lat + 0 = lat'],
                source_filter => 'address.city = ''Oslo''', target_filter => 'id = 1'";
    let unpartnered = content(from).await;
    assert_eq!((&unpartnered["status"], unpartnered.counts()), ("fail", (0, 0, 0)));
    assert_contains(&unpartnered.joined(), &["address.zip"]);
    assert_eq!(
        &content(&format!("{from}, ignore_columns => 'address.zip'")).await["status"],
        "pass"
    );
    // A filter leaves the document in one piece.
    let whole = content("'m.t', 'pg.whole', source_filter => 'address.geo.lat > 50'").await;
    assert_eq!(&whole["status"], "pass");

    mongo.insert("t", [doc! { "_id": 3, "address": "unknown" }]).await;
    let other = r#"SELECT address, "address.city", "address.$other" FROM m.t WHERE _id = 3"#;
    assert_eq!(concord.lines(other).await, [r#""unknown"|NULL|unknown"#]);
}

#[tokio::test]
async fn an_object_with_data_for_names_stays_whole() {
    let votes = |id: i32| doc! { "_id": id, "votes": { format!("user{id}"): id } };
    let concord = Mongo::with((0..1500).map(votes)).await.concord("").await;
    assert_eq!(
        concord.lines("SELECT * FROM m.t WHERE _id = 1200").await,
        [r#"1200|{"user1200": 1200}"#]
    );
}

#[tokio::test]
async fn empty_collections_and_views_are_tables() {
    let mongo = Mongo::with((0..1500).map(|id| doc! { "_id": id, "n": id })).await;
    mongo.run(doc! { "create": "empty" }).await;
    let pipeline = [doc! { "$match": { "n": { "$gte": 100 } } }];
    mongo.run(doc! { "create": "most", "viewOn": "t", "pipeline": pipeline.to_vec() }).await;
    let concord = mongo.concord("").await;
    assert_eq!(concord.lines("SELECT count(*), count(_id) FROM m.empty").await, ["0|0"]);
    let row = concord.row("SELECT * FROM reconcile_content('m.t', 'm.empty')").await;
    assert_eq!(row.counts(), (1500, 0, 0));
    let none =
        "SELECT status FROM reconcile('m.t', 'm.empty', source_filter => 'n < 0', min_rows => 0)";
    assert_eq!(concord.lines(none).await, ["pass"; 3]);
    let row = concord.row("SELECT * FROM reconcile_content('m.t', 'm.most')").await;
    assert_eq!(row.counts(), (100, 0, 0));
}

#[tokio::test]
async fn a_number_among_sampled_strings_does_not_pass_for_its_text() {
    let mongo = Mongo::with((0..100).map(|id| doc! { "_id": id, "n": "7" })).await;
    mongo.set("t", 50, doc! { "n": 7 }).await;
    let (concord, check) =
        (mongo.concord("sample_size = 10").await, "SELECT * FROM reconcile_content('m.t', 'm.t'");
    assert_contains(&concord.error(&format!("{check})")).await.message, &["_id 50", "holds int"]);
    let masked = concord.error(&format!("{check}, mask_columns => '_id')")).await;
    assert!(masked.kind == ErrorKind::InvalidData && !masked.message.contains("50"), "{masked:?}");
}

#[tokio::test]
async fn a_mask_on_a_path_hides_its_values_and_changes_no_verdict() {
    let mongo =
        Mongo::with([doc! { "_id": 1, "address": { "street": "private", "geo": 1 } }]).await;
    let copy = doc! { "_id": 1, "address": { "street": "private 2", "geo": 1, "zip": "9" } };
    mongo.insert("copy", [copy]).await;
    let concord = mongo.concord("").await;
    for (options, column) in [
        ("mask_columns => 'address.street'", "address"),
        ("mask_columns => '*street*'", "address"),
        ("mask_columns => 'address', ignore_columns => 'address.geo'", "address.street"),
    ] {
        let diff = format!(
            "SELECT column_name, source_value, target_value FROM reconcile_diff('m.t', 'm.copy', {options})"
        );
        assert_eq!(concord.lines(&diff).await, [format!("{column}|***|***")]);
    }
}

#[tokio::test]
async fn a_mask_on_a_path_that_only_a_later_shard_has_hides_its_values() {
    let mongo = Mongo::with([doc! { "_id": 1, "address": { "geo": 1 } }]).await;
    mongo.insert("u", [doc! { "_id": 2, "address": { "street": "private" } }]).await;
    mongo.insert("copy", [1, 2].map(|id| doc! { "_id": id, "address": { "geo": 1 } })).await;
    let concord = mongo.concord("").await;
    for mask in ["*street*", "address.street"] {
        let diff = format!(
            "SELECT source_value FROM reconcile_diff(['m.t', 'm.u'], 'm.copy', mask_columns => '{mask}')"
        );
        assert_eq!(concord.lines(&diff).await, ["***"]);
    }
}

#[tokio::test]
async fn an_empty_view_matches_an_empty_table() {
    let (pg, mongo) = (
        Database::with(Kind::Postgres, "CREATE TABLE t (id int, n int)").await,
        Mongo::new().await,
    );
    mongo.run(doc! { "create": "none", "viewOn": "t", "pipeline": [] }).await;
    let concord = mongo.concord("").await;
    concord.add_source("pg", &pg).await;
    assert_eq!(
        &concord.row("SELECT * FROM reconcile_content('pg.t', 'm.none')").await["status"],
        "pass"
    );
}

//! Agones' FleetAutoscaleReview, which webhooks and Wasm modules both speak.

use serde_json::{Value, json};

/// The longest reply that is read.
pub(super) const REPLY_LIMIT: usize = 1 << 20;

/// The question about a target, given as its object and the `status` to report.
pub(super) fn question(target: &Value, status: &Value) -> Value {
    let metadata = &target["metadata"];
    let mut request = json!({
        "uid": uuid::Uuid::new_v4().to_string(),
        "name": metadata["name"],
        "namespace": metadata["namespace"],
        "status": status,
    });
    for key in ["labels", "annotations"].into_iter().filter(|key| metadata[*key].is_object()) {
        request[key] = metadata[key].clone();
    }
    json!({"request": request, "response": null})
}

/// The count that a reply asks for; none for `scale: false`.
///
/// An error never quotes the reply, which may come from a server that the author of the
/// FleetScaler could not read otherwise.
pub(super) fn answer(reply: &[u8]) -> Result<Option<u32>, String> {
    let review: Value = serde_json::from_slice(reply).map_err(|_| "the reply is not JSON")?;
    let response = review.get("response").filter(|response| response.is_object());
    let response = response.ok_or("the reply has no response")?;
    match response["scale"] {
        Value::Bool(true) => {
            let count = response["replicas"].as_u64().filter(|count| i32::try_from(*count).is_ok());
            let count = count.and_then(|count| u32::try_from(count).ok());
            Ok(Some(count.ok_or("response.replicas is not a count from 0 to 2147483647")?))
        }
        Value::Bool(false) | Value::Null => Ok(None),
        _ => Err("response.scale is neither true nor false".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_answer_is_taken() {
        let read = |response: &str| answer(format!(r#"{{"response":{response}}}"#).as_bytes());
        assert_eq!(read(r#"{"scale":true,"replicas":0}"#), Ok(Some(0)));
        assert_eq!(read(r#"{"scale":false,"replicas":7}"#), Ok(None));
        for nonsense in [
            "null",
            "[",
            "7",
            r#"{"scale":"yes","replicas":1}"#,
            r#"{"scale":true}"#,
            r#"{"scale":true,"replicas":-1}"#,
            r#"{"scale":true,"replicas":1.5}"#,
            r#"{"scale":true,"replicas":2147483648}"#,
        ] {
            assert!(read(nonsense).is_err(), "{nonsense}");
        }
    }
}

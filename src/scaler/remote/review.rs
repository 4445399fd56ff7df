//! Agones' FleetAutoscaleReview, which webhooks and Wasm modules both speak.

use kube::api::ObjectMeta;
use serde_json::{Value, json};

/// The longest reply that is read.
pub(super) const REPLY_LIMIT: usize = 1 << 20;

/// The question about a target, with the `status` to report.
pub(super) fn question(target: &ObjectMeta, status: &Value) -> Value {
    let uid = uuid::Uuid::new_v4().to_string();
    let mut request =
        json!({"uid": uid, "name": target.name, "namespace": target.namespace, "status": status});
    for (key, map) in [("labels", &target.labels), ("annotations", &target.annotations)] {
        map.iter().for_each(|map| request[key] = json!(map));
    }
    json!({"request": request, "response": null})
}

/// A field as Go's JSON decoder finds it: in any case, and with a null the same as none.
fn field<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    let fields = object.as_object()?.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
    fields.map(|(_, value)| value).rfind(|value| !value.is_null())
}

/// The count that a reply asks for, as Agones reads it; none for `scale: false`.
pub(super) fn answer(reply: &[u8]) -> Result<Option<u32>, &'static str> {
    let review: Value = serde_json::from_slice(reply).map_err(|_| "the reply is not JSON")?;
    let response = field(&review, "response").filter(|response| response.is_object());
    let response = response.ok_or("the reply has no response")?;
    let scale = field(response, "scale").map_or(Some(false), Value::as_bool);
    if !scale.ok_or("response.scale is neither true nor false")? {
        return Ok(None);
    }
    // Go's `omitempty` and Protobuf's JSON both leave a zero out.
    let count = field(response, "replicas").map_or(Some(0), Value::as_i64);
    let count = count.and_then(|count| u32::try_from(i32::try_from(count).ok()?).ok());
    count.map(Some).ok_or("response.replicas is not a count from 0 to 2147483647")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_read_as_agones_reads_it() {
        let read = |response: &str| answer(format!(r#"{{"response":{response}}}"#).as_bytes());
        assert_eq!(read(r#"{"scale":true,"replicas":0}"#), Ok(Some(0)));
        assert_eq!(read(r#"{"scale":true}"#), Ok(Some(0)));
        assert_eq!(read(r#"{"scale":true,"replicas":null}"#), Ok(Some(0)));
        assert_eq!(read(r#"{"scale":false,"replicas":7}"#), Ok(None));
        assert_eq!(read(r#"{"replicas":7}"#), Ok(None));
        assert_eq!(answer(br#"{"Response":{"UID":"a","Scale":true,"REPLICAS":7}}"#), Ok(Some(7)));
        for nonsense in [
            "null",
            "[",
            "7",
            r#"{"scale":"yes","replicas":1}"#,
            r#"{"scale":true,"replicas":"1"}"#,
            r#"{"scale":true,"replicas":-1}"#,
            r#"{"scale":true,"replicas":1.5}"#,
            r#"{"scale":true,"replicas":2147483648}"#,
        ] {
            assert!(read(nonsense).is_err(), "{nonsense}");
        }
    }
}

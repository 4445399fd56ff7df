//! Requests to the API server, each with a time limit, and the ways in which they fail.

use std::error::Error;
use std::time::Duration;

use kube::Client;

/// Why the API server gave no usable answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("the API server does not accept the credentials; renew them, or check the kubeconfig")]
    Unauthorized,
    #[error("{0}")]
    Forbidden(String),
    #[error("the API server does not serve it")]
    NotFound,
    #[error("the API server has not answered for {}s", .0.as_secs())]
    Silent(Duration),
    #[error("{0}")]
    Failed(String),
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => match status.code {
                401 => Self::Unauthorized,
                403 => Self::Forbidden(status.message),
                404 => Self::NotFound,
                code => Self::Failed(format!("status {code}: {}", status.message)),
            },
            other => Self::failed(&other),
        }
    }
}

impl ApiError {
    /// From the innermost cause; the layers around it add only their own names.
    pub(super) fn failed(error: &(dyn Error + 'static)) -> Self {
        let innermost = std::iter::successors(Some(error), |error| (*error).source()).last();
        Self::Failed(innermost.unwrap_or(error).to_string())
    }
}

pub(super) type Request = http::Request<Vec<u8>>;

/// A GET of `path`. Query parameters that have no value are left out.
pub(super) fn request(path: &str, query: &[(&str, Option<&str>)]) -> Result<Request, ApiError> {
    // Only its path and query are used.
    let mut url = reqwest::Url::parse("k8s:/").map_err(|error| ApiError::failed(&error))?;
    url.set_path(path);
    url.query_pairs_mut().extend_pairs(query.iter().filter_map(|(key, v)| Some((key, (*v)?))));
    let uri = format!("{}?{}", url.path(), url.query().unwrap_or_default());
    http::Request::get(uri).body(Vec::new()).map_err(|error| ApiError::failed(&error))
}

pub(super) async fn within<T>(
    limit: Duration,
    answer: impl Future<Output = T>,
) -> Result<T, ApiError> {
    tokio::time::timeout(limit, answer).await.map_err(|_| ApiError::Silent(limit))
}

pub(super) async fn fetch(
    client: &Client,
    request: Request,
    limit: Duration,
) -> Result<String, ApiError> {
    Ok(within(limit, client.request_text(request)).await??)
}

/// One page of a list, its objects still unread.
#[derive(serde::Deserialize)]
pub(super) struct Page<'a> {
    #[serde(default)]
    pub(super) metadata: Metadata,
    #[serde(borrow)]
    items: Option<Vec<&'a serde_json::value::RawValue>>,
}

impl<'a> Page<'a> {
    pub(super) fn read(text: &'a str) -> Result<Self, ApiError> {
        serde_json::from_str(text).map_err(not_understood)
    }

    pub(super) fn items(&self) -> impl Iterator<Item = &'a str> {
        self.items.iter().flatten().map(|item| item.get())
    }
}

/// The fields of `metadata` that the API server itself vouches for.
#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    namespace: String,
    name: String,
    pub(super) resource_version: String,
    #[serde(rename = "continue")]
    pub(super) next_page: String,
}

impl Metadata {
    pub(super) fn of(object: &str) -> Result<Self, ApiError> {
        #[derive(serde::Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        serde_json::from_str(object).map(|head: Head| head.metadata).map_err(not_understood)
    }

    pub(super) fn key(&self) -> super::table::Key {
        ((&*self.namespace).into(), (&*self.name).into())
    }
}

pub(super) fn not_understood(error: serde_json::Error) -> ApiError {
    ApiError::Failed(format!("the answer is not that of a Kubernetes API server: {error}"))
}

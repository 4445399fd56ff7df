//! The `why` and `page` commands, which ask the running service.

use std::time::Duration;

use reqwest::{StatusCode, Url};

use crate::failure::Failure;
use crate::kubernetes::store::HomeFlags;
use crate::kubernetes::{self, ClusterFlags, tunnel};
use crate::output::{self, Format, OutputFlags, plain};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// A node or its instance ID, a group, or a fleet or a pod as NAMESPACE/NAME
    #[arg(value_name = "NODE|GROUP|NAMESPACE/FLEET")]
    subject: String,
    /// The service's HTTP address, such as http://localhost:8087 [default: a port-forward to the leader]
    #[arg(long, env = "FLEETNODE_SERVER", value_name = "URL", value_parser = server)]
    server: Option<Url>,
    #[command(flatten)]
    service: ServiceFlags,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(Debug, clap::Args)]
pub(super) struct PageArgs {
    /// The port to listen on, on loopback; 0 is any free one
    #[arg(long, env = "FLEETNODE_LOCAL_PORT", value_name = "PORT", default_value_t = 0)]
    local_port: u16,
    #[command(flatten)]
    service: ServiceFlags,
}

#[derive(Debug, clap::Args)]
struct ServiceFlags {
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    home: HomeFlags,
}

impl ServiceFlags {
    async fn forward(&self, port: u16, instead: &str) -> Result<Url, Failure> {
        let client = kubernetes::connect(&self.cluster).await?;
        server(&tunnel::open(&client, &self.home, port, instead).await?.to_string())
            .map_err(Failure::Failed)
    }
}

fn server(text: &str) -> Result<Url, String> {
    let whole = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let url = Url::parse(&whole).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| "write it like http://localhost:8087".to_owned())
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    let server = match args.server {
        Some(url) => url,
        None => args.service.forward(0, "or give the service's address with --server").await?,
    };
    let format = if args.output.output == Format::Json { "json" } else { "text" };
    let mut url = server.clone();
    url.set_path(&format!("{}/why", server.path().trim_end_matches('/')));
    url.query_pairs_mut().append_pair("name", &args.subject).append_pair("format", format);
    let ask = async {
        // The service answers only on loopback, which no proxy could reach.
        let client =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build()?;
        let reply = client.get(url).send().await?;
        Ok::<_, reqwest::Error>((reply.status(), reply.text().await?))
    };
    let (status, text) = ask.await.map_err(|error| {
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        Failure::Failed(format!("cannot ask fleetnode at {server}: {cause}"))
    })?;
    match status {
        StatusCode::OK => output::print(&text.lines().map(plain).collect::<Vec<_>>().join("\n")),
        StatusCode::NOT_FOUND if !text.contains('<') && text.contains("fleet") => {
            Err(Failure::Input(text.trim().to_owned()))
        }
        _ => Err(Failure::Failed(format!("{server} answered {status}: {:.200}", text.trim()))),
    }
}

pub(super) async fn page(args: PageArgs) -> Result<(), Failure> {
    let instead = "where it runs outside a cluster, open its --http-address";
    let url = args.service.forward(args.local_port, instead).await?;
    output::print(&format!("Open {url} in a browser. Ctrl-C ends this."))?;
    std::future::pending().await
}

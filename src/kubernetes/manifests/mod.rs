//! A cluster's objects read from files, for `plan -f`.

mod admission;
mod documents;
mod files;
#[cfg(test)]
mod tests;
mod value;

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use fleetnode_core::cloud::Group;
use fleetnode_core::cluster::Cluster;
use fleetnode_core::policy::Outcome;
use jiff::Timestamp;
use serde_json::Value;

use self::admission::Admission;
use crate::failure::Failure;
use crate::fleets::{self, Context, Decisions};
use crate::kubernetes::slim::{PRIORITY_EXPANDER, SCALED_JOB_LABEL};
use crate::kubernetes::{Key, Kind, Objects, Servers, title};

/// The objects that some files would put into an empty cluster.
pub(crate) struct Manifests {
    objects: Objects,
    warnings: Vec<String>,
}

/// One object of a file.
struct Document {
    file: Rc<str>,
    object: Value,
}

impl Manifests {
    /// Reads files, folders and `-`. The first fault is an error that names its file and field.
    pub(crate) fn read(paths: &[PathBuf]) -> Result<Self, Failure> {
        files::read(paths).and_then(Self::parse).map_err(Failure::Input)
    }

    /// The cluster at `now`, once its scalers have had their say.
    pub(crate) fn cluster(&self, groups: &[Arc<Group>], now: Timestamp) -> Cluster {
        let context = Context { groups, now, decisions: &Decisions::default(), from_files: true };
        let mut cluster = fleets::cluster(&self.objects, &context);
        cluster.problems.extend(self.warnings.iter().cloned());
        if cluster.fleets.is_empty() {
            let remedy = "a plain Deployment needs the annotation fleetnode.dev/follow: \"true\"";
            cluster.problems.push(format!("the files hold no fleet to follow; {remedy}"));
        }
        cluster
    }

    /// From each file's name and bytes.
    fn parse(files: Vec<(String, Vec<u8>)>) -> Result<Self, String> {
        let mut all = Self { objects: Objects::default(), warnings: Vec::new() };
        let names: Vec<_> = files.iter().map(|(name, _)| name.clone()).collect();
        let mut documents = Vec::new();
        let mut reader = documents::Reader::default();
        for (name, bytes) in files {
            let read = reader.read(&bytes).and_then(|objects| all.split(&name, objects));
            let read = read.map_err(|fault| format!("{name}: {fault}"))?;
            documents.extend(read);
        }
        if documents.is_empty() {
            return Err(format!("{}: it holds no Kubernetes object", names.join(", ")));
        }

        let mut admission = Admission::default();
        for document in &documents {
            all.check_kind(document)?;
            admission.learn(document).map_err(|fault| document.blame(&fault))?;
        }
        documents.iter_mut().for_each(|document| admission.admit(document));
        for document in &mut documents {
            if let Some(kind) = Kind::known(document.group(), document.kind()) {
                all.store(kind, document)?;
            }
        }
        // Which other kinds matter shows only once the scalers are read.
        for kind in all.objects.target_kinds() {
            for document in &mut documents {
                if document.kind() == kind.name && document.group() == kind.group {
                    all.store(&kind, document)?;
                }
            }
        }
        documents.iter().try_for_each(|document| all.check_policy(document))?;
        Ok(all)
    }

    /// The Kubernetes objects of one file.
    fn split(&mut self, file: &str, objects: Vec<Value>) -> Result<Vec<Document>, String> {
        let name = Rc::from(file);
        let mut documents = Vec::new();
        for (object, number) in objects.into_iter().zip(1..) {
            let has = |field| object[field].as_str().is_some_and(|text| !text.is_empty());
            match ["apiVersion", "kind"].into_iter().find(|field| !has(*field)) {
                None => documents.push(Document { file: Rc::clone(&name), object }),
                Some(field)
                    if ["metadata", "spec"].iter().any(|part| object.get(part).is_some()) =>
                {
                    return Err(format!("object {number}: {field}: is required"));
                }
                // Such as the lines that Helm prints when it pulls a chart.
                Some(_) => self
                    .warnings
                    .push(format!("{file}: document {number} is not a Kubernetes object; skipped")),
            }
        }
        Ok(documents)
    }

    /// A misspelled kind must not pass for an unrelated one, or its fleet would silently be missing.
    fn check_kind(&mut self, document: &Document) -> Result<(), String> {
        let written = document.kind();
        if !written.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Err(document.blame(&format!("kind: {written:?} is not a kind's name")));
        }
        let Some(kind) = Kind::resembling(written) else { return Ok(()) };
        if kind.group == document.group() && kind.name != written {
            return Err(document.blame(&format!("kind: write it as {}", kind.name)));
        }
        if kind.group != document.group() && !kind.group.is_empty() {
            let warning = format!("its API group is not {}; skipped", kind.group);
            self.warnings.push(document.blame(&warning));
        }
        Ok(())
    }

    fn store(&mut self, kind: &Kind, document: &mut Document) -> Result<(), String> {
        let labels = &document.object["metadata"]["labels"];
        let unrelated = match &*kind.name {
            "ConfigMap" => document.name() != PRIORITY_EXPANDER,
            "Job" => labels[SCALED_JOB_LABEL].is_null(),
            "Pod" | "GameServer" => document.name().is_empty(),
            "CustomResourceDefinition" => true,
            _ => false,
        };
        if unrelated {
            return Ok(());
        }
        if document.name().is_empty() {
            return Err(format!("{}: a {}: metadata.name: is required", document.file, kind.name));
        }
        let key = document.key();
        document.object["metadata"]["namespace"] = Value::from(&*key.0);
        self.objects.put(kind, &key, &document.object.to_string());
        self.objects
            .faults_of(kind, &key)
            .first()
            .map_or(Ok(()), |fault| Err(document.blame(fault)))
    }

    /// A policy can be well-formed and still not fit its Fleet, such as one on a missing counter.
    fn check_policy(&self, document: &Document) -> Result<(), String> {
        let objects = &self.objects;
        let scaler = objects.fleet_scalers.find(document.namespace(), document.name());
        if let Some(scaler) = scaler.filter(|_| document.kind() == "FleetScaler")
            && scaler.rules.as_ref().is_some_and(|rules| rules.reads_servers())
            && !scaler.target.is("agones.dev", "Fleet")
        {
            let fault = "spec.policy: Counter and List policies need an Agones Fleet as the target";
            return Err(document.blame(fault));
        }
        let (rules, fleet) = match document.kind() {
            "FleetAutoscaler" => objects
                .fleet_autoscalers
                .find(document.namespace(), document.name())
                .map(|scaler| (&scaler.rules, &scaler.fleet)),
            "FleetScaler" => scaler
                .filter(|scaler| scaler.target.is("agones.dev", "Fleet"))
                .map(|scaler| (&scaler.rules, &scaler.target.name)),
            _ => None,
        }
        .unzip();
        let fleet = fleet.and_then(|fleet| objects.fleets.find(document.namespace(), fleet));
        let (Some(Some(rules)), Some(fleet)) = (rules, fleet) else { return Ok(()) };
        match rules.decide(&Servers::default().state(fleet, false), Timestamp::now()) {
            Outcome::Failed(error) => Err(document.blame(&format!("spec.policy: {error}"))),
            _ => Ok(()),
        }
    }
}

impl Document {
    fn kind(&self) -> &str {
        self.object["kind"].as_str().unwrap_or_default()
    }

    fn group(&self) -> &str {
        let api_version = self.object["apiVersion"].as_str().unwrap_or_default();
        api_version.split_once('/').map_or("", |(group, _)| group)
    }

    fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        match self.object["metadata"]["namespace"].as_str() {
            _ if matches!(self.kind(), "Node" | "RuntimeClass") => "",
            None | Some("") => "default",
            Some(namespace) => namespace,
        }
    }

    fn key(&self) -> Key {
        (self.namespace().into(), self.name().into())
    }

    fn blame(&self, fault: &str) -> String {
        format!("{}: {}: {fault}", self.file, title(self.kind(), &self.key()))
    }
}

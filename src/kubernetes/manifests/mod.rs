//! A cluster's objects read from files, for `plan -f`.

pub(crate) mod documents;
mod files;
mod value;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use serde_json::Value;

use super::json::tidy;
use super::kinds::CRD;
use super::slim::shape::template_in;
use super::{Key, Kind, Objects, title};

/// The objects that some files would put into an empty cluster.
pub(crate) struct Files {
    pub(crate) objects: Objects,
    pub(crate) warnings: Vec<String>,
    /// The API group of whatever has a pod template and no owner, DaemonSets aside, by kind and key.
    pub(crate) workloads: BTreeMap<(String, Key), String>,
}

/// Finds what is wrong with an object of a kind in the light of all others.
pub(crate) type Check = fn(&Objects, &str, &Key) -> Result<(), String>;

/// One object of a file.
struct Document {
    file: Rc<str>,
    object: Value,
}

/// The name and the bytes of each file that these files, folders and `-` stand for.
pub(crate) fn load(paths: &[PathBuf]) -> Result<Vec<(String, Vec<u8>)>, String> {
    files::read(paths)
}

impl Files {
    /// From each file's name and bytes. The first fault is an error that names its file and field.
    pub(crate) fn parse(
        files: Vec<(String, Vec<u8>)>,
        kinds: &'static [Kind],
        check: Check,
    ) -> Result<Self, String> {
        let (objects, warnings) = (Objects::new(kinds), Vec::new());
        let mut all = Self { objects, warnings, workloads: BTreeMap::new() };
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

        for document in &mut documents {
            all.check_kind(document, kinds)?;
            let own: Vec<_> = kinds.iter().filter(|kind| document.is(kind)).collect();
            own.into_iter().try_for_each(|kind| all.store(kind, document))?;
        }
        // Which other kinds matter shows only once the scalers are read.
        for kind in all.objects.target_kinds() {
            for document in &mut documents {
                if document.is(&kind) {
                    all.store(&kind, document)?;
                }
            }
        }
        for document in &documents {
            check(&all.objects, document.kind(), &document.key())
                .map_err(|it| document.blame(&it))?;
            if document.is_workload() {
                let object = (document.kind().to_owned(), document.key());
                all.workloads.insert(object, document.group().to_owned());
            }
        }
        Ok(all)
    }

    /// The Kubernetes objects of one file.
    fn split(&mut self, file: &str, objects: Vec<Value>) -> Result<Vec<Document>, String> {
        let name = Rc::from(file);
        let mut documents = Vec::new();
        for (mut object, number) in objects.into_iter().zip(1..) {
            tidy(&mut object);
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
    fn check_kind(&mut self, document: &Document, kinds: &[Kind]) -> Result<(), String> {
        let written = document.kind();
        if !written.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Err(document.blame(&format!("kind: {written:?} is not a kind's name")));
        }
        let resembling = kinds.iter().find(|kind| kind.name.eq_ignore_ascii_case(written));
        let Some(kind) = resembling else { return Ok(()) };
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
        // A pod with a `generateName` is made anew each time, and is no part of the cluster's state.
        let passing = (kind.wraps_pod || kind.name == "Pod") && document.name().is_empty();
        if passing || kind.name == CRD || !kind.selects(&document.object) {
            return Ok(());
        }
        if document.name().is_empty() {
            return Err(format!("{}: a {}: metadata.name: is required", document.file, kind.name));
        }
        let key = document.key();
        document.object["metadata"]["namespace"] = Value::from(&*key.0);
        document.object["metadata"]["name"] = Value::from(&*key.1);
        self.objects.put(kind, &key, &document.object.to_string());
        self.objects
            .faults_of(kind, &key)
            .first()
            .map_or(Ok(()), |fault| Err(document.blame(fault)))
    }
}

const CLUSTER_WIDE: [&str; 6] =
    ["Node", "CSINode", "Namespace", "PersistentVolume", "RuntimeClass", "StorageClass"];

impl Document {
    fn is(&self, kind: &Kind) -> bool {
        kind.is(self.group(), self.kind())
    }

    fn kind(&self) -> &str {
        self.object["kind"].as_str().unwrap_or_default()
    }

    fn group(&self) -> &str {
        let api_version = self.object["apiVersion"].as_str().unwrap_or_default();
        api_version.split_once('/').map_or("", |(group, _)| group)
    }

    fn name(&self) -> &str {
        let text = |field| self.object["metadata"][field].as_str();
        // A Job is often written to be created again and again.
        text("name").or(text("generateName").filter(|_| self.kind() == "Job")).unwrap_or_default()
    }

    fn is_workload(&self) -> bool {
        self.kind() != "DaemonSet"
            && self.object["metadata"]["ownerReferences"][0].is_null()
            && template_in(&self.object["spec"]).is_some()
    }

    fn namespace(&self) -> &str {
        match self.object["metadata"]["namespace"].as_str() {
            _ if CLUSTER_WIDE.contains(&self.kind()) => "",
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

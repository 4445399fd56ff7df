//! Undoes what fleetnode left on groups: `MinSize`, its tags, and the protection that it set.

use std::collections::BTreeSet;

use fleetnode_core::cloud::{CloudError, CloudProvider, Group, GroupName};
use fleetnode_core::min_size::{FLOOR_TAG, Marks, OPERATOR_TAG};

use super::Outlook;
use super::access::Shelf;
use super::protect::running_among;
use super::records::{Record, Records};
use super::turn::{DOUBT, Turn};
use super::{ActionKind, Refusal};

const TAGS: [&str; 2] = [OPERATOR_TAG, FLOOR_TAG];

fn is_marked(group: &Group) -> bool {
    TAGS.iter().any(|key| group.tags.contains_key(*key))
}

impl Turn<'_> {
    /// Releases a group that is no longer registered, or can no longer be sized.
    pub(super) async fn release_abandoned(&mut self, outlook: &Outlook) -> Result<(), Refusal> {
        let record = self.executor.ledger.record(self.name);
        if record == Record::default() || !outlook.may_lower() {
            return Ok(());
        }
        match self.executor.cloud().read(self.name).await {
            Ok(group) => {
                let group = self.executor.ledger.restore_tags(group);
                self.give_back(&group).await?;
                let ids = Vec::from_iter(record.protected);
                self.lift(&group, &ids, "fleetnode no longer sizes the group").await?;
                self.note(|record| (record.ending, record.lowering) = Default::default()).await
            }
            Err(CloudError::NotFound(_)) => self.note(|record| *record = Record::default()).await,
            Err(error) => Err(error.into()),
        }
    }

    /// Takes down a floor that was written while the mode was `alongside`.
    pub(super) async fn release_min_size(&mut self, outlook: &Outlook) -> Result<(), Refusal> {
        if !outlook.may_lower() || !is_marked(&*self.remembered()?) {
            return Ok(());
        }
        let group = self.read().await?;
        self.give_back(&group).await
    }

    async fn give_back(&mut self, group: &Group) -> Result<(), Refusal> {
        let written_at = self.executor.ledger.record(self.name).min_size.map(|(_, at)| at);
        if !is_marked(group) || !self.waited(written_at, DOUBT) {
            return Ok(());
        }
        // The tags go last: until MinSize is back, they are what tells it from the operator's.
        let min = group.operator_min();
        self.write()?.cloud.set_min_size(self.name, min).await?;
        self.write()?.cloud.delete_tags(self.name, &TAGS).await?;
        self.note(|record| record.min_size = None).await?;
        let message = format!("gave {} its own MinSize of {min} back", self.name);
        self.report(ActionKind::Released, message, None);
        Ok(())
    }
}

/// What `release` did to one group, or why it could not.
pub(crate) type Released = (GroupName, Result<String, Refusal>);

/// The `release` command: releases the registered groups, those in the records, and those that
/// carry fleetnode's tags. One group's failure does not stop the others.
pub(crate) async fn release_all(
    cloud: &dyn CloudProvider,
    shelf: Option<&dyn Shelf>,
    all_installs: bool,
) -> Result<Vec<Released>, Refusal> {
    let mut records = match shelf {
        Some(shelf) => Records::load(shelf).await?,
        None => None,
    };
    if shelf.is_some() && records.is_none() {
        tracing::warn!(
            "the cluster has no records of this installation, so scale-in protection stays as it \
             is; check --namespace and --name"
        );
    }
    let ours = records.as_ref().map(|records| records.install);
    let mut names: BTreeSet<_> = cloud.groups().iter().map(|group| group.name.clone()).collect();
    names.extend(records.iter().flat_map(|records| records.groups.keys().cloned()));
    let mut results = Vec::new();
    for group in cloud.read_tagged(OPERATOR_TAG).await? {
        let writer = Marks::read(&group.tags).map(|marks| marks.install);
        let foreign = shelf.is_some() && writer.is_some() && writer != ours;
        if foreign && !all_installs && !names.contains(&group.name) {
            let note =
                "left alone: another installation of fleetnode wrote its tags (--all releases it)";
            results.push((group.name.clone(), Ok(note.to_owned())));
        } else {
            names.insert(group.name.clone());
        }
    }
    let stored = records.clone();
    for name in names {
        let result = release_one(cloud, &name, records.as_ref()).await;
        if let (Ok(_), Some(records)) = (&result, &mut records) {
            records.groups.remove(&name);
        }
        results.push((name, result.map_err(Refusal::from)));
    }
    if let Some((shelf, records)) =
        shelf.zip(records.filter(|records| Some(records) != stored.as_ref()))
    {
        shelf.save(records.encode()).await?;
    }
    Ok(results)
}

async fn release_one(
    cloud: &dyn CloudProvider,
    name: &GroupName,
    records: Option<&Records>,
) -> Result<String, CloudError> {
    let mut group = match cloud.read(name).await {
        Err(CloudError::NotFound(_)) => return Ok("no longer exists".to_owned()),
        group => group?,
    };
    let mut protected = Vec::new();
    if let Some(records) = records {
        group = records.restore_tags(group);
        protected
            .extend(records.groups.get(name).into_iter().flat_map(|r| r.protected.iter().cloned()));
    }
    let mut done = Vec::new();
    if is_marked(&group) {
        let min = group.operator_min();
        cloud.set_min_size(name, min).await?;
        cloud.delete_tags(name, &TAGS).await?;
        done.push(format!("MinSize {} set back to {min}, tags deleted", group.cloud.min));
    }
    let protected = running_among(&group, &protected);
    if !protected.is_empty() {
        cloud.set_protection(name, &protected, false).await?;
        done.push(format!("scale-in protection lifted from {} of its instances", protected.len()));
    }
    Ok(if done.is_empty() { "nothing to undo".to_owned() } else { done.join(", ") })
}

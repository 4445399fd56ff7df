//! The `release` command's work on groups: `MinSize`, its tags, and the protection that fleetnode set.

use std::collections::BTreeSet;
use std::sync::Arc;

use fleetnode_core::cloud::{ChosenBy, CloudError, CloudProvider, Group, GroupName, InstanceState};
use fleetnode_core::gate::Permit;
use fleetnode_core::min_size::{FloorTags, OPERATOR_TAG};

use super::Refusal;
use super::backends::RecordStore;
use super::min_size::{TAGS, is_tagged};
use super::protect::running_among;
use super::records::Records;

const FOREIGN: &str =
    "left alone: another installation of fleetnode wrote its tags (--all releases it)";
const NOT_NAMED: &str = "left alone: the flags do not name it, and with no cluster its tags may be \
                         another installation's (--all releases it)";

const MAY_BE_ANOTHERS: &str = "left alone: discovery may match other clusters' groups, and with no \
                               cluster none is known to be this one's (name it with --nodes)";

/// What `release` did to one group.
#[derive(Debug)]
pub(crate) struct Released {
    pub(crate) group: GroupName,
    pub(crate) result: Result<String, Refusal>,
    /// Those of its instances, unless it was left alone.
    pub(crate) provider_ids: Vec<Arc<str>>,
}

/// Releases the groups that the flags name, those in the records, and those that carry this
/// installation's tags, or with `all` any installation's. One failure does not stop the others.
pub(crate) async fn release_all(
    permit: &Permit,
    cloud: &dyn CloudProvider,
    store: Option<&dyn RecordStore>,
    all: bool,
) -> Result<Vec<Released>, Refusal> {
    let mut records = match store {
        Some(store) => load(store).await?,
        None => Records::new(0),
    };
    let stored = records.clone();
    let registered = cloud.groups();
    let doubtful = if store.is_none() && !all { in_doubt(&registered) } else { BTreeSet::new() };
    let mut ours: BTreeSet<_> = registered.iter().map(|group| group.name.clone()).collect();
    ours.extend(records.groups.keys().cloned());
    let mut names = ours.clone();
    names.extend(cloud.read_tagged(OPERATOR_TAG).await?.iter().map(|group| group.name.clone()));

    let mut released = Vec::new();
    for name in names {
        let mut provider_ids = Vec::new();
        let result = match cloud.read(&name).await {
            // One reply proves nothing, so its record stays.
            Err(CloudError::NotFound(_)) => Ok("no longer exists".to_owned()),
            Err(error) => Err(error.into()),
            Ok(group) if doubtful.contains(&name) && is_tagged(&group) => {
                Ok(MAY_BE_ANOTHERS.to_owned())
            }
            Ok(group) => {
                let foreign = !all && store.is_some() && records.is_foreign(&group);
                let signed = store.is_some() && FloorTags::read(&group.tags).is_some() && !foreign;
                if all || signed || ours.contains(&name) {
                    let ids = group.instances.iter().map(|it| it.provider_id.clone());
                    provider_ids
                        .extend(ids.filter(|_| !foreign || stored.groups.contains_key(&name)));
                    release_one(permit, cloud, group, &mut records, foreign).await
                } else {
                    Ok(if store.is_some() { FOREIGN } else { NOT_NAMED }.to_owned())
                }
            }
        };
        released.push(Released { group: name, result, provider_ids });
    }
    if let Some(store) = store.filter(|_| records != stored) {
        store.save(permit, records.encode()).await?;
    }
    Ok(released)
}

/// The discovered groups that may be another cluster's, when there are no nodes to tell by: all of
/// them if they are of several clusters or installations, and any that only a shared tag chose.
fn in_doubt(groups: &[Arc<Group>]) -> BTreeSet<GroupName> {
    let discovered = || groups.iter().filter(|group| group.chosen_by != ChosenBy::Name);
    let installs: BTreeSet<_> =
        discovered().filter_map(|group| Some(FloorTags::read(&group.tags)?.install)).collect();
    let clusters = discovered().map(|group| group.clusters()).filter(|named| !named.is_empty());
    let in_common = clusters.reduce(|a, b| &a & &b);
    let mixed = installs.len() > 1 || in_common.is_some_and(|named| named.is_empty());
    let anybodys =
        |group: &Group| group.chosen_by == ChosenBy::SharedTag && !group.clusters().is_empty();
    discovered().filter(|group| mixed || anybodys(group)).map(|it| it.name.clone()).collect()
}

async fn load(store: &dyn RecordStore) -> Result<Records, Refusal> {
    if let Some(records) = Records::load(store).await? {
        return Ok(records);
    }
    tracing::warn!(
        "the cluster has no readable records of this installation, so scale-in protection stays \
         as it is; check --namespace and --name"
    );
    Ok(Records::new(store.installation().await?))
}

/// Undoes what it can, and drops just that from the records.
async fn release_one(
    permit: &Permit,
    cloud: &dyn CloudProvider,
    group: Arc<Group>,
    records: &mut Records,
    foreign_tags: bool,
) -> Result<String, Refusal> {
    let group = records.restore_tags(group);
    let (name, mut done) = (&group.name, Vec::new());
    if foreign_tags {
        done.push(FOREIGN.to_owned());
    } else if is_tagged(&group) {
        let min = group.operator_min();
        cloud.set_min_size(permit, name, min).await?;
        cloud.delete_tags(permit, name, &TAGS).await?;
        done.push(format!("MinSize {} set back to {min}, tags deleted", group.cloud.min));
    }
    records.change(name, |record| record.forget_min_size());

    let protected = records.groups.get(name).map(|it| it.protected.clone()).unwrap_or_default();
    let running = running_among(&group, &protected);
    if !running.is_empty() {
        cloud.set_protection(permit, name, &running, false).await?;
        records.change(name, |record| record.protected.retain(|id| !running.contains(id)));
        done.push(format!("scale-in protection lifted from {} of its instances", running.len()));
    }
    for id in protected.iter().filter(|id| !running.contains(id)) {
        match group.instance(id).map(|instance| instance.state) {
            Some(InstanceState::Terminating) => {}
            Some(_) => done.push(format!("{id} stays protected: run again once it is in service")),
            None => done.push(format!("{id} is not listed: run again if it still exists")),
        }
    }
    Ok(if done.is_empty() { "nothing to undo".to_owned() } else { done.join(", ") })
}

#[cfg(test)]
mod tests {
    use fleetnode_core::cloud::Bounds;

    use super::*;

    #[test]
    fn with_no_cluster_discovery_that_may_reach_another_is_not_trusted() {
        use ChosenBy::{Name, OwnTag, SharedTag};
        let group = |(&(chosen_by, cluster, install), name): (&(ChosenBy, &str, u32), &str)| {
            let mut group = Group::new(name.into(), Bounds { min: 8, max: 9 });
            group.chosen_by = chosen_by;
            group.tags = FloorTags { operator: 2, old: 8, new: 8, install }.tags();
            group.tags.insert("eks:cluster-name".to_owned(), cluster.to_owned());
            Arc::new(group)
        };
        for (groups, expected) in [
            (&[(OwnTag, "prod", 1), (OwnTag, "", 1), (Name, "test", 2)][..], ""),
            (&[(SharedTag, "", 1)], ""),
            (&[(SharedTag, "test", 2), (Name, "prod", 1)], "a"),
            (&[(OwnTag, "prod", 1), (OwnTag, "test", 1)], "ab"),
            (&[(OwnTag, "", 1), (OwnTag, "", 2), (Name, "", 1)], "ab"),
        ] {
            let listed: Vec<_> = groups.iter().zip(["a", "b", "c"]).map(group).collect();
            let doubtful: String = in_doubt(&listed).iter().map(GroupName::as_str).collect();
            assert_eq!(doubtful, expected, "{groups:?}");
        }
    }
}

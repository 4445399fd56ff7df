//! Which instances are outdated, how soon that shows, and who else is rolling a group.

use fleetnode_core::retiring::{Cause, RETIRE_TAG};

use super::*;
use crate::api::{Choice, Kind, Launched, Origin, Source};

fn template(name: &str, version: Option<i64>) -> Option<Origin> {
    Some(Origin::Template { id: format!("lt-{name}"), name: name.to_owned(), version })
}

impl World {
    /// Both instances of `games` run version 1, which is `$Latest`.
    async fn on_version_one() -> Self {
        let world = Self::new().await;
        world.aws.lock().latest = Some(1);
        world.runs("i-1", "m5.xlarge", template("games", Some(1)));
        world.runs("i-2", "m5.xlarge", template("games", Some(1)));
        world.registry.regenerate().await.unwrap();
        world
    }

    pub(super) fn runs(&self, id: &str, instance_type: &str, origin: Option<Origin>) {
        let launched = Launched { instance_type: instance_type.to_owned(), origin, image: None };
        let mut account = self.aws.lock();
        Arc::make_mut(&mut account.groups.get_mut("games").unwrap().launched)
            .insert(id.into(), launched);
    }

    pub(super) fn launches(&self, choices: Vec<Choice>) {
        self.aws.lock().groups.get_mut("games").unwrap().choices = choices;
    }

    fn outdated(&self) -> Vec<String> {
        let games = self.games();
        games
            .instances
            .iter()
            .filter(|it| it.outdated.is_some())
            .map(|it| it.id.to_string())
            .collect()
    }
}

pub(super) fn choice(template: &str, version: &str, kind: Option<&str>) -> Choice {
    let source = Source::TemplateName { name: template.to_owned(), version: version.to_owned() };
    Choice { source, kind: kind.map(|name| Kind::Type(name.to_owned())), image: None }
}

#[tokio::test(start_paused = true)]
async fn a_new_latest_shows_within_three_refreshes_and_so_does_a_rollback() {
    let world = World::on_version_one().await;
    let (before, version) = (world.games().revision.clone(), world.registry.version());
    assert_eq!(before.as_deref(), Some("version 1 of launch template games"));
    world.run();
    world.aws.lock().latest = Some(2);
    pass(181).await;
    let games = world.games();
    let words = "it runs version 1 of launch template games, and its group now launches version 2";
    assert_eq!((world.outdated().len(), games.instances[0].outdated.as_deref()), (2, Some(words)));
    assert!(games.revision != before && world.registry.version() > version);
    assert_eq!((world.aws.count("refreshes"), &games.warnings), (0, &vec![]), "retiring is off");

    world.runs("i-2", "m5.xlarge", template("games", Some(2)));
    world.aws.lock().latest = Some(1);
    pass(181).await;
    assert_eq!(world.outdated(), ["i-2"]);
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_is_newer_than_what_is_known_of_latest_is_never_outdated() {
    let world = World::on_version_one().await;
    pass(1).await;
    world.aws.lock().latest = Some(2);
    world.aws.lock().launch("games", "i-9");
    world.runs("i-9", "m5.xlarge", template("games", Some(2)));
    world.throttle("settings");
    world.refresh().await;
    assert_eq!(world.outdated(), [""; 0]);
    world.heal();
    world.refresh().await;
    assert_eq!(world.outdated(), ["i-1", "i-2"]);

    world.throttle("settings");
    world.aws.lock().group("games").instances.remove(0);
    pass(1).await;
    world.registry.regenerate().await.unwrap();
    assert_eq!(world.outdated(), ["i-1", "i-2"], "neither a failure nor one reply undoes it");
}

#[tokio::test(start_paused = true)]
async fn each_instance_is_held_against_the_choice_for_its_type_and_unknown_is_current() {
    let world = World::on_version_one().await;
    world.aws.lock().types.insert("big".to_owned(), "m5.2xlarge".to_owned());
    world.launches(vec![
        choice("games", "3", Some("m5.xlarge")),
        choice("big", "7", Some("m5.2xlarge")),
    ]);
    let old = || Some(Origin::Configuration("old".to_owned()));
    for (kind, origin, outdated) in [
        ("m5.xlarge", template("games", Some(3)), false),
        ("m5.xlarge", template("games", Some(4)), true),
        ("m5.xlarge", template("games", None), false),
        ("m5.xlarge", template("big", Some(7)), true),
        ("m5.2xlarge", template("big", Some(7)), false),
        ("m5.2xlarge", template("games", Some(3)), true),
        ("c5.large", template("games", Some(3)), false),
        ("c5.large", template("games", Some(2)), true),
        ("m5.xlarge", old(), true),
        ("m5.xlarge", None, false),
    ] {
        world.runs("i-1", kind, origin.clone());
        world.refresh().await;
        assert_eq!(world.games().instances[0].outdated.is_some(), outdated, "{kind} {origin:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_image_counts_where_a_parameter_or_an_override_names_it() {
    let world = World::on_version_one().await;
    assert_eq!(world.aws.count("instance_images"), 0);
    world.launches(vec![choice("games", "1", None)]);
    world.aws.lock().parameter = Some("ami-a".to_owned());
    world.aws.lock().instance_images =
        vec![("i-1".into(), "ami-a".into()), ("i-2".into(), "ami-a".into())];
    world.run();
    pass(61).await;
    assert_eq!(world.outdated(), [""; 0]);
    world.aws.lock().parameter = Some("ami-b".to_owned());
    pass(181).await;
    assert_eq!((world.outdated().len(), world.aws.count("instance_images")), (2, 1));
    assert!(world.games().revision.as_ref().unwrap().ends_with("with image ami-b"));

    world.launches(vec![Choice { image: Some("ami-a".to_owned()), ..choice("games", "1", None) }]);
    pass(61).await;
    assert_eq!(world.outdated(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn without_the_right_to_read_images_all_is_current_and_quiet() {
    let world = World::on_version_one().await;
    world.aws.lock().failing.insert("instance_images", CloudError::Denied("no".to_owned()));
    world.aws.lock().parameter = Some("ami-b".to_owned());
    world.registry.regenerate().await.unwrap();
    world.refresh().await;
    assert_eq!((world.outdated().len(), world.games().faults().count()), (0, 0));
    assert_eq!(world.aws.count("instance_images"), 1);
}

#[tokio::test(start_paused = true)]
async fn an_instance_refresh_shows_together_with_the_outdated_instances_until_it_ends() {
    let world = World::on_version_one().await;
    world.registry.retire_for(Cause::Outdated.into());
    world.run();
    pass(61).await;
    assert_eq!(world.aws.count("refreshes"), 0, "nothing is outdated");
    world.aws.lock().delay = seconds(1);
    world.aws.lock().refreshing = true;
    world.aws.lock().latest = Some(2);
    while world.outdated().is_empty() {
        world.registry.changed(world.registry.version()).await;
    }
    assert_eq!(world.games().rolled_by.as_deref(), Some("an instance refresh"));
    world.throttle("refreshes");
    world.aws.lock().refreshing = false;
    pass(70).await;
    assert!(world.games().rolled_by.is_some() && world.games().warnings[0].contains("unseen"));
    world.heal();
    pass(70).await;
    assert_eq!((&world.games().rolled_by, world.games().warnings.len()), (&None, 0));
}

#[tokio::test(start_paused = true)]
async fn an_eks_update_shows_within_a_refresh_where_the_tag_retires_cordoned_nodes() {
    let world = World::on_version_one().await;
    let tags =
        [("eks:cluster-name", "ours"), ("eks:nodegroup-name", "games"), (RETIRE_TAG, "cordoned")];
    world.aws.lock().group("games").tags.extend(tags.map(|(key, it)| (key.into(), it.into())));
    world.run();
    for updating in [false, true, false] {
        world.aws.lock().eks_updating = updating;
        pass(61).await;
        assert_eq!(world.games().rolled_by.as_deref(), updating.then_some("an EKS update"));
    }
}

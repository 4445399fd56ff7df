//! Compares what an instance was launched from with what its group launches now.

use std::collections::BTreeSet;
use std::sync::Arc;

use fleetnode_core::cloud::InstanceId;

use crate::api::{Asg, Choice, Kind, Launched, Origin, SSM, Source};
use crate::template::Catalog;

/// Names all that a group launches now, once the number of each version is known.
pub(crate) fn revision(asg: &Asg, catalog: &Catalog) -> Option<Arc<str>> {
    let name = |choice| {
        let source = numbered(choice, catalog)?;
        Some(match own_image(choice, catalog) {
            Some(image) => format!("{source} with image {image}"),
            None => source.to_string(),
        })
    };
    let names: BTreeSet<_> = asg.choices.iter().map(name).collect::<Option<_>>()?;
    Some(Vec::from_iter(names).join(" and ").into())
}

/// The instances whose image must be compared, and which the listing does not show.
pub(crate) fn unlisted_images(asg: &Asg, catalog: &Catalog) -> Vec<InstanceId> {
    let compared = asg.choices.iter().any(|choice| own_image(choice, catalog).is_some());
    let unlisted = asg.launched.iter().filter(|(_, launched)| compared && launched.image.is_none());
    unlisted.map(|(id, _)| id.clone()).collect()
}

/// How an instance differs from each choice that could launch its type. Unknown means current.
pub(crate) fn difference(asg: &Asg, id: &InstanceId, catalog: &Catalog) -> Option<String> {
    let launched = asg.launched.get(id)?;
    let names_it = |choice: &&Choice| matches!(&choice.kind, Some(Kind::Type(name)) if *name == launched.instance_type);
    let named = asg.choices.iter().any(|choice| names_it(&choice));
    let image = launched.image.as_deref().or_else(|| catalog.instance_image(id));
    let mut first = None;
    for choice in asg.choices.iter().filter(|choice| !named || names_it(choice)) {
        let difference = of_source(launched, choice, catalog).or_else(|| {
            let (has, wanted) = image.zip(own_image(choice, catalog))?;
            (has != wanted)
                .then(|| format!("it runs image {has}, and its group now launches {wanted}"))
        })?;
        first.get_or_insert(difference);
    }
    first
}

/// Any other version is outdated, a higher one too: a rollback lowers the number.
fn of_source(launched: &Launched, choice: &Choice, catalog: &Catalog) -> Option<String> {
    let origin = launched.origin.as_ref()?;
    let same = match (origin, &choice.source) {
        (Origin::Configuration(has), Source::Configuration(wanted))
        | (Origin::Template { id: has, .. }, Source::TemplateId { id: wanted, .. })
        | (Origin::Template { name: has, .. }, Source::TemplateName { name: wanted, .. }) => {
            has.is_empty() || has == wanted
        }
        _ => false,
    };
    let (has, wanted) = match origin {
        Origin::Template { name, version, .. } if same => {
            let (has, wanted) = version.zip(number(choice, catalog)).filter(|(a, b)| a != b)?;
            (format!("version {has} of launch template {name}"), format!("version {wanted}"))
        }
        Origin::Template { name, id, .. } => {
            (format!("launch template {name} ({id})"), choice.source.to_string())
        }
        Origin::Configuration(_) if same => return None,
        Origin::Configuration(name) => {
            (format!("launch configuration {name}"), choice.source.to_string())
        }
    };
    Some(format!("it runs {has}, and its group now launches {wanted}"))
}

fn number(choice: &Choice, catalog: &Catalog) -> Option<i64> {
    let (Source::TemplateId { version, .. } | Source::TemplateName { version, .. }) =
        &choice.source
    else {
        return None;
    };
    version.parse().ok().or_else(|| catalog.settings(&choice.source)?.version)
}

/// The choice's source, with a number in place of `$Latest` or `$Default`.
fn numbered(choice: &Choice, catalog: &Catalog) -> Option<Source> {
    let mut source = choice.source.clone();
    if let Source::TemplateId { version, .. } | Source::TemplateName { version, .. } = &mut source {
        *version = number(choice, catalog)?.to_string();
    }
    Some(source)
}

/// The image, if the template's version does not settle it: an override's, or a parameter's.
fn own_image<'a>(choice: &'a Choice, catalog: &'a Catalog) -> Option<&'a str> {
    match &choice.image {
        Some(image) => Some(image.as_str()).filter(|image| !image.starts_with(SSM)),
        None => catalog.settings(&choice.source).filter(|it| it.image_resolved)?.image.as_deref(),
    }
}

//! A node's operating system, and the volume on which it keeps pods' files.

use crate::api::Image;

/// The root volume of EKS's Linux images, and the data volume of Bottlerocket's.
const LINUX_DISK_GIB: i64 = 20;
const WINDOWS_DISK_GIB: i64 = 50;
const ROOT_DEVICES: [&str; 2] = ["/dev/xvda", "/dev/sda1"];
const DATA_DEVICE: &str = "/dev/xvdb";
const WINDOWS_BUILDS: [(&str, &str); 3] =
    [("2019", "10.0.17763"), ("2022", "10.0.20348"), ("2025", "10.0.26100")];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Os {
    /// Amazon Linux, or anything else that is not known to differ from it.
    Linux,
    Bottlerocket,
    Windows {
        build: Option<&'static str>,
    },
}

/// The volume that holds pods' files.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Disk {
    pub(super) gib: i64,
    pub(super) guessed: bool,
}

impl Os {
    /// `ami_type` is a managed group's, such as `WINDOWS_CORE_2022_x86_64`.
    pub(super) fn of(image: Option<&Image>, ami_type: Option<&str>, tagged: Option<&str>) -> Self {
        let name = image.map_or("", |image| &image.name);
        let names = format!("{name} {}", ami_type.unwrap_or("")).to_lowercase();
        let windows = image.is_some_and(|image| image.windows && !predates_kubernetes(name))
            || ami_type.is_some_and(|name| name.starts_with("WINDOWS"));
        if tagged.map_or(windows, |os| os == "windows") {
            // An image's name may end in its date, so the first year is the release.
            let builds =
                WINDOWS_BUILDS.iter().filter_map(|(year, it)| Some((names.find(year)?, *it)));
            Self::Windows { build: builds.min().map(|(_, build)| build) }
        } else if names.contains("bottlerocket") {
            Self::Bottlerocket
        } else {
            Self::Linux
        }
    }

    pub(super) fn is_windows(self) -> bool {
        matches!(self, Self::Windows { .. })
    }

    /// `volumes` are the launch template's, and `managed_gib` is a managed group's `diskSize`.
    pub(super) fn disk(self, volumes: &[(String, i64)], managed_gib: Option<i64>) -> Disk {
        let size = |devices: &[&str]| {
            volumes.iter().find(|(device, _)| devices.contains(&&**device)).map(|(_, gib)| *gib)
        };
        let (root, data) = (size(&ROOT_DEVICES), size(&[DATA_DEVICE]));
        // Amazon Linux does not fit a smaller root, so that is Bottlerocket by another name.
        let small_root = size(&ROOT_DEVICES[..1]).is_some_and(|gib| gib < LINUX_DISK_GIB);
        let os = match self {
            Self::Linux if small_root && data.is_some() => Self::Bottlerocket,
            named => named,
        };
        let (named, default) = match os {
            Self::Bottlerocket => (data, LINUX_DISK_GIB),
            Self::Windows { .. } => (root, WINDOWS_DISK_GIB),
            Self::Linux => (root.or(data), LINUX_DISK_GIB),
        };
        let gib = named.or(managed_gib);
        // User data may mount any other volume for the kubelet.
        let others = os != Self::Bottlerocket && volumes.len() > usize::from(root.is_some());
        Disk { gib: gib.unwrap_or(default), guessed: gib.is_none() || others }
    }
}

/// No kubelet runs on Windows Server before 2019, so such an image says nothing of a node. It is
/// a placeholder, as most of those that emulators of AWS offer are.
fn predates_kubernetes(name: &str) -> bool {
    let year = name.strip_prefix("Windows_Server-").and_then(|rest| rest.get(..4));
    year.is_some_and(|year| ("2003".."2019").contains(&year))
}

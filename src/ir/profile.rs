//! The products, and what each of them allows.

use std::fmt;
use std::str::FromStr;

use crate::report::{Error, named_enum};
use crate::wording::{counted, unknown};

named_enum! {
    /// The Atlas A2 servers that support notifies.
    #[derive(Default)]
    Server as "Atlas A2 server" {
        /// Atlas 800T A2.
        #[default]
        Atlas800tA2 = "800t-a2",
        /// Atlas 900 A2 PoD.
        Atlas900A2Pod = "900-a2-pod",
        /// Atlas 200T A2 Box16.
        Atlas200tA2Box16 = "200t-a2-box16",
    }
}

named_enum! {
    /// Where an HCOMM thread runs.
    #[derive(Default)]
    ThreadEngine as "thread engine" {
        /// Bound to a host stream.
        CpuTs = "cpu-ts",
        /// On the AICPU.
        #[default]
        AicpuTs = "aicpu-ts",
    }
}

named_enum! {
    /// The NeuronCore engine that a barrier names. It appears in reports and changes no result.
    #[derive(Default)]
    CoreEngine as "barrier engine" {
        /// Chosen automatically.
        #[default]
        Unknown = "unknown",
        /// The tensor engine.
        Tensor = "tensor",
        /// The scalar engine.
        Scalar = "scalar",
        /// The vector engine.
        Vector = "vector",
        /// The GPSIMD engine.
        Gpsimd = "gpsimd",
        /// The DMA engine.
        Dma = "dma",
        /// The sync engine.
        Sync = "sync",
    }
}

/// A product whose rules apply when a program is built.
///
/// It parses from the words of a `profile` statement, such as `"neuroncore-v3 lnc 1"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Profile {
    /// Notifies and barriers, with any group.
    #[default]
    Generic,
    /// Notifies, and no barrier.
    AtlasA3,
    /// As A3, on the listed servers.
    AtlasA2(Server),
    /// As A3, but only an AICPU thread may wait, and every timeout is 1,080,000 ms.
    Atlas350,
    /// No notify record or wait, and no barrier.
    Atlas200i500A2,
    /// No notify record or wait, and no barrier.
    AtlasInference,
    /// No notify record or wait, and no barrier.
    AtlasTraining,
    /// One core, so no barrier; no notifies.
    NeuronCoreV2,
    /// No notifies. A barrier needs `lnc` 2 and both cores.
    NeuronCoreV3 {
        /// Physical cores in a logical one: 1 or 2.
        lnc: u32,
    },
    /// As v3.
    NeuronCoreV4 {
        /// Physical cores in a logical one: 1 or 2.
        lnc: u32,
    },
}

const ATLAS_350_TIMEOUT_MS: u32 = 1_080_000;

const NAMED: [(&str, Profile); 10] = [
    ("generic", Profile::Generic),
    ("atlas-a3", Profile::AtlasA3),
    ("atlas-a2", Profile::AtlasA2(Server::Atlas800tA2)),
    ("atlas-350", Profile::Atlas350),
    ("atlas-200i-500-a2", Profile::Atlas200i500A2),
    ("atlas-inference", Profile::AtlasInference),
    ("atlas-training", Profile::AtlasTraining),
    ("neuroncore-v2", Profile::NeuronCoreV2),
    ("neuroncore-v3", Profile::NeuronCoreV3 { lnc: 2 }),
    ("neuroncore-v4", Profile::NeuronCoreV4 { lnc: 2 }),
];

impl Profile {
    /// Reads `NAME [server S] [lnc N]`.
    pub(crate) fn from_words(words: &[&str]) -> Result<Self, String> {
        let (name, options) = words.split_first().ok_or("the profile's name is missing")?;
        let named = NAMED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let mut profile = named.ok_or_else(|| unknown("profile", name, NAMED.map(|(name, _)| name)))?.1;
        for (index, pair) in options.chunks(2).enumerate() {
            let option = pair[0].to_ascii_lowercase();
            if !matches!(&*option, "server" | "lnc") {
                return Err(unknown("profile option", pair[0], ["server", "lnc"]));
            }
            if index > 0 && options[0].eq_ignore_ascii_case(&option) {
                return Err(format!("`{option}` is given twice"));
            }
            let value = *pair.get(1).ok_or_else(|| format!("`{option}` needs a value"))?;
            match (&*option, &mut profile) {
                ("server", Self::AtlasA2(server)) => {
                    *server = Server::from_name(value).map_err(|_| {
                        let servers: Vec<_> = Server::ALL.iter().map(|server| server.name()).collect();
                        format!("profile `atlas-a2` runs only on {}, not on `{value}`", servers.join(", "))
                    })?;
                }
                ("lnc", Self::NeuronCoreV3 { lnc } | Self::NeuronCoreV4 { lnc }) => {
                    *lnc = value.parse().map_err(|_| format!("`lnc` is 1 or 2, not `{value}`"))?;
                }
                ("lnc", Self::NeuronCoreV2) if value == "1" => {}
                ("lnc", Self::NeuronCoreV2) => {
                    return Err("profile `neuroncore-v2` has one core; `lnc 2` needs v3 or v4".into());
                }
                _ => return Err(format!("profile `{profile}` has no option `{option}`")),
            }
        }
        profile.validate()?;
        Ok(profile)
    }

    pub(crate) fn validate(self) -> Result<(), String> {
        match self.neuron_cores() {
            Some(lnc @ (0 | 3..)) => Err(format!("`lnc` is 1 or 2, not {lnc}")),
            _ => Ok(()),
        }
    }

    pub(crate) fn neuron_cores(self) -> Option<u32> {
        match self {
            Self::NeuronCoreV2 => Some(1),
            Self::NeuronCoreV3 { lnc } | Self::NeuronCoreV4 { lnc } => Some(lnc),
            Self::Generic
            | Self::AtlasA3
            | Self::AtlasA2(_)
            | Self::Atlas350
            | Self::Atlas200i500A2
            | Self::AtlasInference
            | Self::AtlasTraining => None,
        }
    }

    /// Whether a barrier is only sure to order its own data.
    pub(crate) fn scopes_barriers(self) -> bool {
        self.neuron_cores().is_some()
    }

    /// Whether there may be `count` threads, the last with so many notifies.
    pub(crate) fn allow_threads(self, count: usize, notifies: u32) -> Result<(), String> {
        match self.neuron_cores() {
            Some(cores) if count > cores as usize => {
                Err(format!("profile `{self}` has {} here, so it cannot run {count} threads", counted(cores, "core")))
            }
            Some(_) if notifies > 0 => self.allow_notifies(),
            _ => Ok(()),
        }
    }

    pub(crate) fn allow_notifies(self) -> Result<(), String> {
        match self {
            Self::Generic | Self::AtlasA3 | Self::AtlasA2(_) | Self::Atlas350 => Ok(()),
            Self::Atlas200i500A2 | Self::AtlasInference | Self::AtlasTraining => {
                Err(format!("profile `{self}` does not support notify record and wait"))
            }
            Self::NeuronCoreV2 | Self::NeuronCoreV3 { .. } | Self::NeuronCoreV4 { .. } => {
                Err(format!("profile `{self}` has no notifies; its cores meet at barriers"))
            }
        }
    }

    pub(crate) fn allow_counters(self) -> Result<(), String> {
        match self == Self::Generic {
            true => Ok(()),
            false => Err(format!("profile `{self}` has no counters and no asynchronous copies; `generic` has")),
        }
    }

    /// Whether every wait has the product's timeout, whatever it asks for.
    pub(crate) fn fixes_timeouts(self) -> bool {
        self == Self::Atlas350
    }

    /// The timeout that a wait really has.
    pub(crate) fn allow_wait(self, engine: ThreadEngine, timeout_ms: u32) -> Result<u32, String> {
        self.allow_notifies()?;
        match (self, engine) {
            (Self::Atlas350, ThreadEngine::AicpuTs) => Ok(ATLAS_350_TIMEOUT_MS),
            (Self::Atlas350, _) => {
                Err(format!("on `{self}` only an `aicpu-ts` thread may wait, and this one is `{engine}`"))
            }
            _ => Ok(timeout_ms),
        }
    }

    pub(crate) fn allow_barrier(self, members: usize) -> Result<(), String> {
        let refusal = match (self, self.neuron_cores()) {
            (Self::Generic, _) => return Ok(()),
            (_, Some(2)) if members == 2 => return Ok(()),
            (Self::NeuronCoreV2, _) => "has one core, so no barrier; it needs v3 or v4 with `lnc 2`",
            (_, Some(2)) => "allows a barrier only across exactly the cores (0, 1)",
            (_, Some(_)) => "allows a barrier only with `lnc 2`",
            (_, None) => "has no barrier",
        };
        Err(format!("profile `{self}` {refusal}"))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let same_product = |other| std::mem::discriminant(other) == std::mem::discriminant(self);
        let named = NAMED.iter().find(|(_, profile)| same_product(profile));
        formatter.pad(named.map_or("", |(name, _)| name))
    }
}

impl FromStr for Profile {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::from_words(&text.split_whitespace().collect::<Vec<_>>()).map_err(Error::invalid)
    }
}

//! The kinds of a frame's slots, which have the same key and the same colour in every command.

use memlens_analysis::frame::Content;
use schemars::JsonSchema;
use serde::Serialize;

use crate::text::Style;

/// What a slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "SlotKind")]
pub(crate) enum Kind {
    Variable,
    ReturnAddress,
    SavedRegister,
    Canary,
    Temporary,
    Outgoing,
    Dynamic,
    Unused,
    Unknown,
}

impl Kind {
    pub fn of(content: Content) -> Self {
        match content {
            Content::Variable(_) => Self::Variable,
            Content::ReturnAddress => Self::ReturnAddress,
            Content::Saved(_) => Self::SavedRegister,
            Content::Canary(_) => Self::Canary,
            Content::Temporary(_) => Self::Temporary,
            Content::Outgoing | Content::HomeSpace => Self::Outgoing,
            Content::Dynamic(_) => Self::Dynamic,
            Content::Unused(_) => Self::Unused,
            Content::Unknown { .. } => Self::Unknown,
        }
    }

    /// Its name in JSON, for the reports that have further kinds.
    pub fn key(self) -> &'static str {
        match self {
            Self::Variable => "variable",
            Self::ReturnAddress => "return_address",
            Self::SavedRegister => "saved_register",
            Self::Canary => "canary",
            Self::Temporary => "temporary",
            Self::Outgoing => "outgoing",
            Self::Dynamic => "dynamic",
            Self::Unused => "unused",
            Self::Unknown => "unknown",
        }
    }

    /// The colour of a slot's label.
    pub fn style(self) -> Style {
        match self {
            Self::Variable | Self::Dynamic => Style::Plain,
            Self::ReturnAddress | Self::SavedRegister | Self::Canary | Self::Temporary | Self::Outgoing => {
                Style::Hidden
            }
            Self::Unused => Style::Padding,
            Self::Unknown => Style::Note,
        }
    }
}

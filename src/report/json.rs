//! Findings as data. The keys are public interface.

use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::{Finding, Label};

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_struct("Finding", 7)?;
        object.serialize_field("kind", self.kind().name())?;
        object.serialize_field("severity", self.severity().name())?;
        object.serialize_field("message", self.message())?;
        object.serialize_field("lines", &self.lines())?;
        object.serialize_field("labels", self.labels())?;
        object.serialize_field("notes", self.notes())?;
        object.serialize_field("help", &self.help())?;
        object.end()
    }
}

impl Serialize for Label {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_struct("Label", 4)?;
        object.serialize_field("file", self.file())?;
        object.serialize_field("line", &self.line())?;
        object.serialize_field("column", &self.column())?;
        object.serialize_field("text", self.text())?;
        object.end()
    }
}

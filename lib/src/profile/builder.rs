use std::ops::{Deref, DerefMut, Index};

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::{
    Frame, FrameId, Function, FunctionId, Labels, LabelsId, Metric, Module, ModuleId, Profile,
};
use crate::Warning;

/// A [`Profile`] under construction. Equal modules, functions, frames and labels get one id.
///
/// It dereferences to the profile for the fields that need no interning, such as `figures` and
/// `time`; the interned tables join them in [`finish`](Self::finish).
#[derive(Debug)]
pub(crate) struct Builder {
    profile: Profile,
    module_table: IndexSet<Module, RandomState>,
    function_table: IndexSet<Function, RandomState>,
    frame_table: IndexSet<Frame, RandomState>,
    label_table: IndexSet<Labels, RandomState>,
}

impl LabelsId {
    /// The empty set of labels.
    pub(crate) const NONE: Self = Self(0);
}

impl Builder {
    /// `default_metric` is the position of the metric that reports show unless asked for another.
    pub(crate) fn new(
        name: impl Into<String>,
        metrics: Vec<Metric>,
        default_metric: usize,
    ) -> Self {
        assert!(
            default_metric < metrics.len(),
            "a profile has a default metric"
        );
        Self {
            profile: Profile {
                name: name.into(),
                metrics,
                default_metric,
                ..Profile::default()
            },
            module_table: IndexSet::default(),
            function_table: IndexSet::default(),
            frame_table: IndexSet::default(),
            label_table: IndexSet::from_iter([Labels::default()]),
        }
    }

    pub(crate) fn module(&mut self, module: Module) -> ModuleId {
        ModuleId::new(self.module_table.insert_full(module).0)
    }

    pub(crate) fn function(&mut self, function: Function) -> FunctionId {
        FunctionId::new(self.function_table.insert_full(function).0)
    }

    pub(crate) fn frame(&mut self, frame: Frame) -> FrameId {
        FrameId::new(self.frame_table.insert_full(frame).0)
    }

    /// A frame that is only a name, such as `main.c:14` or a C++ type.
    pub(crate) fn named_frame(&mut self, name: &str) -> FrameId {
        let function = self.function(Function {
            name: name.into(),
            ..Function::default()
        });
        self.frame(Frame::of(function))
    }

    pub(crate) fn labels(&mut self, labels: Labels) -> LabelsId {
        LabelsId::new(self.label_table.insert_full(labels).0)
    }

    /// `stack` is innermost first, and `values` has one entry for each metric.
    pub(crate) fn sample(&mut self, stack: &[FrameId], values: &[f64], labels: LabelsId) {
        assert_eq!(
            values.len(),
            self.profile.metrics.len(),
            "one value for each metric"
        );
        self.profile.samples.push(stack, values, labels);
    }

    pub(crate) fn warn(&mut self, code: &'static str, message: impl Into<String>) {
        self.profile.warnings.push(Warning::new(code, message));
    }

    pub(crate) fn finish(self) -> Profile {
        Profile {
            modules: self.module_table.into_iter().collect(),
            functions: self.function_table.into_iter().collect(),
            frames: self.frame_table.into_iter().collect(),
            labels: self.label_table.into_iter().collect(),
            ..self.profile
        }
    }
}

impl Deref for Builder {
    type Target = Profile;

    fn deref(&self) -> &Profile {
        &self.profile
    }
}

impl DerefMut for Builder {
    fn deref_mut(&mut self) -> &mut Profile {
        &mut self.profile
    }
}

impl Index<FrameId> for Builder {
    type Output = Frame;

    fn index(&self, id: FrameId) -> &Frame {
        &self.frame_table[id.index()]
    }
}

impl Index<FunctionId> for Builder {
    type Output = Function;

    fn index(&self, id: FunctionId) -> &Function {
        &self.function_table[id.index()]
    }
}

impl Index<ModuleId> for Builder {
    type Output = Module;

    fn index(&self, id: ModuleId) -> &Module {
        &self.module_table[id.index()]
    }
}

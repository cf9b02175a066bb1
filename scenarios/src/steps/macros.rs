//! The definition of the workloads or the faults, in the notation of `keys`.

/// It makes the enum of a schedule, and its plan.
///
/// Fields are as in `table!`, and each key is a `StepKey`. `=> function` says how the shrinker
/// makes the field milder. The keys after `plus` are in a scenario's table and not in its steps.
macro_rules! steps {
    (
        $(#[$meta:meta])*
        pub enum $name:ident: $kind:ident from $plan:ident {$(
            $(#[$variant_doc:meta])*
            $variant:ident {$(
                $(#[doc = $doc:literal])*
                $field:ident: $type:ty $(as $plan_type:ty)? = $key:expr $(=> $weaken:path)?,
            )*}
            $(plus {$(
                $(#[doc = $extra_doc:literal])*
                $extra:ident($extra_name:literal): $extra_type:ty = $extra_key:expr,
            )*})?,
        )*}
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        pub enum $name {
            $($(#[$variant_doc])* $variant { $($(#[doc = $doc])* $field: $type,)* },)*
        }

        #[derive(Clone, Debug, PartialEq)]
        pub(crate) enum $plan {$(
            $variant {
                $($field: $crate::keys::plan_type!($type $(, $plan_type)?),)*
                $($($extra: $extra_type,)*)?
            },
        )*}

        // Fields are bound one at a time and under another name, since a binding called `count` or
        // `rate` would hide the function of that name from the keys.
        #[allow(unused_imports, reason = "only a definition with `plus` needs them all")]
        const _: () = {
            use $crate::error::Result;
            use $crate::keys::{Format, Key, KeyList, Pairs};
            use $crate::steps::{Occurrence, Reference, StepFields, StepKey};

            impl $plan {
                pub(crate) fn describe(kind: $kind, list: &mut KeyList) {
                    match kind {$($kind::$variant => {
                        $(
                            list.doc = concat!($($doc),*);
                            StepKey::<$type>::describe(&$key, stringify!($field), list);
                        )*
                        $($(if list.format == Format::Scenario {
                            list.doc = concat!($($extra_doc),*);
                            Key::describe(&$extra_key, $extra_name, list);
                        })*)?
                    })*}
                    list.doc = "";
                }

                pub(crate) fn read(kind: $kind, step: &StepFields<'_>) -> Result<Self> {
                    Ok(match kind {$($kind::$variant => Self::$variant {
                        $($field: StepKey::<$type>::read(&$key, stringify!($field), step)?,)*
                        $($($extra: Key::read(&$extra_key, $extra_name, step.fields)?,)*)?
                    },)*})
                }

                pub(crate) fn draw(&self, at: &Occurrence<'_>) -> $name {
                    match self {$(Self::$variant { .. } => $name::$variant {$($field: {
                        let Self::$variant { $field: plan, .. } = self else { unreachable!() };
                        StepKey::<$type>::draw(&$key, stringify!($field), plan, at)
                    },)*},)*}
                }
            }

            impl $name {
                pub fn kind(&self) -> $kind {
                    match self { $(Self::$variant { .. } => $kind::$variant,)* }
                }

                /// `collection` is the one that the step names.
                pub(crate) fn write(
                    &self,
                    collection: Option<&$crate::tables::collection::Collection>,
                    out: &mut Pairs,
                ) {
                    $($(if let Self::$variant { $field: value, .. } = self {
                        StepKey::<$type>::write(&$key, stringify!($field), value, collection, out);
                    })*)*
                }

                /// Visits each collection, shard and host that the step names.
                pub(crate) fn visit(&mut self, visitor: &mut dyn FnMut(Reference<'_>)) {
                    $($(if let Self::$variant { $field: value, .. } = self {
                        StepKey::<$type>::visit(&$key, value, visitor);
                    })*)*
                }

                pub(crate) fn weaken(&mut self) {
                    $($($(if let Self::$variant { $field: value, .. } = self {
                        $weaken(value);
                    })?)*)*
                }
            }
        };
    };
}

pub(super) use steps;

//! The definitions of tables. Each field is written as
//!
//! ```text
//! /// The description, which also goes into the JSON Schema.
//! field: Type = key,
//! ```
//!
//! with `field("name")` where the key's name is not the field's.

/// Keys that are only read into a struct. Each `Type` is the key's plan, such as `Drawn<u32>`.
macro_rules! keys {
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident {$(
            $(#[doc = $doc:literal])*
            $(#[serde $serde:tt])?
            $field:ident $(($key_name:literal))?: $type:ty = $key:expr,
        )*}
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        $vis struct $name { $($(#[doc = $doc])* $(#[serde $serde])? $vis $field: $type,)* }

        const _: () = {
            use $crate::keys::{Fields, Key, KeyList, Keys, Pairs, key_name};

            impl Keys for $name {
                fn describe(list: &mut KeyList) {
                    $(
                        list.doc = concat!($($doc),*);
                        Key::describe(&$key, key_name!($field $($key_name)?), list);
                    )*
                    list.doc = "";
                }

                fn read(fields: Fields<'_>) -> $crate::error::Result<Self> {
                    Ok(Self {
                        $($field: Key::read(&$key, key_name!($field $($key_name)?), fields)?,)*
                    })
                }

                fn write(&self, out: &mut Pairs) {
                    $(Key::write(&$key, key_name!($field $($key_name)?), &self.$field, out);)*
                }
            }
        };
    };
}

/// A table that a seed draws. It makes the struct of a schedule, and its plan.
///
/// Each `Type` is the drawn value, and its plan is the type's `HasPlan::Plan` unless `as` names
/// another. The fields after `plus` start out empty, and the caller fills them in.
macro_rules! table {
    (
        $(#[$meta:meta])*
        pub struct $name:ident from $plan:ident {
            $(
                $(#[doc = $doc:literal])*
                $field:ident $(($key_name:literal))?: $type:ty $(as $plan_type:ty)? = $key:expr,
            )*
        }
        $(plus { $($(#[$extra_doc:meta])* $extra:ident: $extra_type:ty,)* })?
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name {
            $($(#[doc = $doc])* pub $field: $type,)*
            $($($(#[$extra_doc])* pub $extra: $extra_type,)*)?
        }

        $crate::keys::keys! {
            pub(crate) struct $plan {
                $(
                    $(#[doc = $doc])*
                    $field $(($key_name))?: $crate::keys::plan_type!($type $(, $plan_type)?) = $key,
                )*
            }
        }

        const _: () = {
            use $crate::drawn::{Draw, Draws, HasPlan};
            use $crate::keys::key_name;

            impl HasPlan for $name {
                type Plan = $plan;
            }

            impl Draw<$name> for $plan {
                fn draw_key(&self, _: &str, draws: Draws) -> $name {
                    $name {
                        $($field: self.$field.draw_key(key_name!($field $($key_name)?), draws),)*
                        $($($extra: Default::default(),)*)?
                    }
                }

                fn exactly(value: &$name) -> Self {
                    Self { $($field: Draw::exactly(&value.$field),)* }
                }
            }
        };
    };
}

macro_rules! key_name {
    ($field:ident) => {
        stringify!($field)
    };
    ($field:ident $name:literal) => {
        $name
    };
}

macro_rules! plan_type {
    ($type:ty) => {
        <$type as $crate::drawn::HasPlan>::Plan
    };
    ($type:ty, $plan:ty) => {
        $plan
    };
}

pub(crate) use {key_name, keys, plan_type, table};

//! A store that never asks its server to start a listing part of the way through.
//!
//! Delta's reader lists its log from a version on. Not every server of Azure's API honours that
//! request, and one that does not gives the whole log as if it were its end.

use std::fmt;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

/// Passes on every request but `list_with_offset`, whose default filters a whole listing.
#[derive(Debug)]
pub struct FullListing<S>(pub S);

/// Passes on a method that the trait declares with `#[async_trait]`, whose references need names.
macro_rules! forward {
    ($name:ident<$($life:lifetime),*>($($argument:ident: $ty:ty),*) -> $output:ty) => {
        fn $name<'store, $($life,)* 'future>(
            &'store self,
            $($argument: $ty),*
        ) -> BoxFuture<'future, Result<$output>>
        where
            'store: 'future,
            $($life: 'future,)*
            Self: 'future,
        {
            self.0.$name($($argument),*)
        }
    };
}

impl<S: ObjectStore> ObjectStore for FullListing<S> {
    forward!(get_opts<'a>(path: &'a Path, options: GetOptions) -> GetResult);
    forward!(list_with_delimiter<'a>(prefix: Option<&'a Path>) -> ListResult);
    forward!(put_opts<'a>(path: &'a Path, payload: PutPayload, options: PutOptions) -> PutResult);
    forward!(put_multipart_opts<'a>(path: &'a Path, options: PutMultipartOptions) -> Box<dyn MultipartUpload>);
    forward!(copy_opts<'a, 'b>(from: &'a Path, to: &'b Path, options: CopyOptions) -> ());

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list(prefix)
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.0.delete_stream(paths)
    }
}

impl<S: fmt::Display> fmt::Display for FullListing<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
